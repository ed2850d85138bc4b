import * as z from 'zod';
import { redeliver, sendTestAlert } from '../alerts/announce.ts';
import { emitDeliveryMetrics } from '../alerts/metrics.ts';
import type { Delivery } from '../alerts/outbox.ts';
import { deploymentOf } from '../aws/deployment.ts';
import { SECOND } from '../base/duration.ts';
import { runIdSchema } from '../engine/trial.ts';
import { concludeRun, deployedChannels } from './conclude-run.ts';
import { gatherResults } from './gather-results.ts';
import { readPlan } from './run-plan.ts';
import { type Dependencies, dispatch, task } from './task.ts';

/** Sends the alerts that a failing channel has held up. Only a deployment has any. */
export async function redeliverAlerts({ store, config, clock, origin }: Dependencies): Promise<Delivery[]> {
  if (origin !== 'aws') return [];
  const deliveries = await redeliver({ store, clock, channels: deployedChannels(config) });
  const { stack } = deploymentOf();
  if (stack) emitDeliveryMetrics(deliveries, { stack });
  return deliveries;
}

const SWEEP_WAIT = { looks: 24, everyMs: 15 * SECOND };

/** A stopped execution's status event starts a sweep, which stores its result. Concluding first would page for nothing. */
async function awaitSweeps(dependencies: Dependencies, runId: string): Promise<void> {
  const plan = await readPlan(dependencies.store, runId);
  for (let look = 0; look < SWEEP_WAIT.looks; look++) {
    let isAwaited = false;
    const swept = (): undefined => {
      isAwaited = true;
    };
    await gatherResults({ ...dependencies, swept }, plan);
    if (!isAwaited) return;
    await dependencies.clock.sleep(SWEEP_WAIT.everyMs);
  }
}

const conclude = task(z.object({ runId: runIdSchema }), async ({ runId }, dependencies) => {
  if (dependencies.origin === 'aws') await awaitSweeps(dependencies, runId);
  return concludeRun(dependencies, runId);
});

/** The tasks that may send alerts. */
export const concludeTasks = dispatch({
  conclude,
  redeliver: async (_, dependencies) => ({ deliveries: await redeliverAlerts(dependencies) }),
  'test-alert': async (_, { config }) => ({ channels: await sendTestAlert({ channels: deployedChannels(config) }) }),
});
