import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import type { Clock } from '../../base/clock.ts';
import { DAY, MINUTE, SECOND } from '../../base/duration.ts';
import { messageOf } from '../../base/errors.ts';
import { readDocument, writeDocument } from '../../store/documents.ts';
import { updateOrSetAside } from '../../store/set-aside.ts';
import type { Store } from '../../store/store.ts';
import { type Alert, alertSchema, type Channel, Rejected } from './alert.ts';

/* One queue for each channel, sent strictly in order, so that a recovery never overtakes its failure. */

const outboxSchema = z.object({
  waiting: z.array(z.object({ alert: alertSchema, queuedAt: z.number(), error: z.string().optional() })),
  /** The ids of the latest alerts that were sent or given up. */
  done: z.array(z.string()),
  /** The sender that holds the queue, and until when. */
  claim: z.object({ by: z.string(), until: z.number() }).optional(),
});
type Outbox = z.infer<typeof outboxSchema>;

export interface Delivery {
  channel: string;
  sent: number;
  /** Still queued after a failure, for `redeliver`. */
  waiting: number;
  /** Given up, and kept under alerts/dead/. */
  dead: number;
  errors: string[];
}

const RETRY_DELAYS_MS = [SECOND, 4 * SECOND];
const CLAIM_MS = 5 * MINUTE;
const GIVE_UP_MS = 7 * DAY;
const DONE_KEPT = 1_000;

async function sendWithRetries(channel: Channel, alert: Alert, clock: Clock): Promise<Error | undefined> {
  for (let tries = 0; ; tries++) {
    try {
      await channel.send(alert);
      return undefined;
    } catch (error) {
      const delay = RETRY_DELAYS_MS[tries];
      if (error instanceof Rejected) return error;
      if (delay === undefined) return new Error(messageOf(error));
      await clock.sleep(delay);
    }
  }
}

/** Queues those of `alerts` that the channel has not had, then sends all that waits. Throws only if the store does. */
export async function deliver(store: Store, channel: Channel, alerts: Alert[], clock: Clock): Promise<Delivery> {
  const key = `alerts/outbox/${channel.name}.json`;
  const delivery: Delivery = { channel: channel.name, sent: 0, waiting: 0, dead: 0, errors: [] };
  if (alerts.length === 0 && !(await hasWaiting(store, key))) return delivery;

  const me = randomUUID();
  const format = { schema: outboxSchema, fresh: { waiting: [], done: [] } };
  const update = (change: (outbox: Outbox) => Outbox): Promise<Outbox> =>
    updateOrSetAside<Outbox>(store, key, format, (outbox, damage) => {
      if (damage && !delivery.errors.includes(damage)) {
        delivery.errors.push(damage);
        delivery.dead++;
      }
      return change(outbox);
    });
  const isTheirs = ({ claim }: Outbox): boolean => claim !== undefined && claim.by !== me && claim.until > clock.now();
  const released = (outbox: Outbox): Outbox => (isTheirs(outbox) ? outbox : { ...outbox, claim: undefined });
  const claimed = (outbox: Outbox): Outbox =>
    isTheirs(outbox) || outbox.waiting.length === 0
      ? released(outbox)
      : { ...outbox, claim: { by: me, until: clock.now() + CLAIM_MS } };

  let outbox = await update((current) => {
    const had = new Set([...current.done, ...current.waiting.map(({ alert }) => alert.id)]);
    const added = alerts.filter(({ id }) => !had.has(id)).map((alert) => ({ alert, queuedAt: clock.now() }));
    return claimed({ ...current, waiting: [...current.waiting, ...added] });
  });

  for (let next = outbox.waiting[0]; next && outbox.claim?.by === me; next = outbox.waiting[0]) {
    const { alert, queuedAt } = next;
    const failure = await sendWithRetries(channel, alert, clock);
    if (failure) delivery.errors.push(`${alert.title}: ${failure.message}`);
    if (failure && !(failure instanceof Rejected) && clock.now() - queuedAt < GIVE_UP_MS) {
      outbox = await update((current) => {
        const waiting = current.waiting.map((one) =>
          one.alert.id === alert.id ? { ...one, error: failure.message } : one,
        );
        return released({ ...current, waiting });
      });
      break;
    }
    if (failure)
      await writeDocument(store, `alerts/dead/${channel.name}/${alert.id}.json`, { alert, error: failure.message });
    delivery[failure ? 'dead' : 'sent']++;
    outbox = await update((current) =>
      claimed({
        ...current,
        waiting: current.waiting.filter((one) => one.alert.id !== alert.id),
        done: [...current.done, alert.id].slice(-DONE_KEPT),
      }),
    );
  }
  // Alerts that another sender is still working through do not count as waiting.
  return { ...delivery, waiting: outbox.waiting[0]?.error === undefined ? 0 : outbox.waiting.length };
}

/** Saves a write when there are no alerts. A document that cannot be read goes on to be set aside. */
function hasWaiting(store: Store, key: string): Promise<boolean> {
  return readDocument(store, key, outboxSchema).then(
    (outbox) => Boolean(outbox?.waiting.length),
    () => true,
  );
}
