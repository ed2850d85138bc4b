import { randomUUID } from 'node:crypto';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/errors.ts';
import { together } from '../../base/together.ts';
import type { Store } from '../../store/store.ts';
import { type Alert, type Channel, wants } from './alert.ts';
import { type Composition, composeAlerts } from './compose.ts';
import { type Delivery, deliver } from './outbox.ts';

export interface DeliveryOptions {
  store: Store;
  channels: Channel[];
  clock: Clock;
}

/** Every channel finishes before one's store error ends the task, or a send could go unrecorded. */
function deliverAll({ store, channels, clock }: DeliveryOptions, alerts: Alert[]): Promise<Delivery[]> {
  const wantedBy = (channel: Channel): Alert[] => alerts.filter((alert) => wants(channel, alert));
  return together(channels.map((channel) => deliver(store, channel, wantedBy(channel), clock)));
}

/** Sends a run's alerts to each channel, after any still queued. Safe to repeat. A failing channel does not throw. */
export async function announce(options: DeliveryOptions & Composition) {
  const alerts = composeAlerts(options);
  return { alerts, deliveries: await deliverAll(options, alerts) };
}

/** Sends what earlier runs could not. */
export function redeliver(options: DeliveryOptions): Promise<Delivery[]> {
  return deliverAll(options, []);
}

/** One try on every channel, whatever its minimum severity, bypassing the outbox. `error` is absent on success. */
export function sendTestAlert({ channels }: { channels: Channel[] }): Promise<{ channel: string; error?: string }[]> {
  const id = randomUUID();
  const lines = ['Someone asked Seatrial for a test alert. Nothing is wrong.'];
  const alert: Alert = {
    id,
    runId: 'none',
    status: 'test',
    severity: 'notice',
    title: 'TEST alerts reach this channel',
    items: [{ cluster: 'no cluster', scenario: 'test', keys: [`seatrial-test-${id}`], lines, links: [] }],
  };
  return Promise.all(
    channels.map((channel) =>
      channel.send(alert).then(
        () => ({ channel: channel.name }),
        (error) => ({ channel: channel.name, error: messageOf(error) }),
      ),
    ),
  );
}
