import * as z from 'zod';
import { stackEnvironment } from '../../aws/deployment.ts';
import { runIdSchema } from '../../engine/trial/trial.ts';
import { redeliver, sendTestAlert } from '../../results/alerts/announce.ts';
import { emitDeliveryMetrics } from '../../results/alerts/metrics.ts';
import { type Dependencies, dispatch, task } from '../task.ts';
import { concludeRun, deployedChannels } from './conclude-run.ts';

/** Sends the alerts that a failing channel has held up. Only a deployment has any. */
export async function redeliverAlerts({ store, config, clock, origin }: Dependencies): Promise<void> {
  if (origin !== 'aws') return;
  const deliveries = await redeliver({ store, clock, channels: deployedChannels(config) });
  const { stack } = stackEnvironment();
  if (stack) emitDeliveryMetrics(deliveries, { stack });
}

const conclude = task(z.object({ runId: runIdSchema }), ({ runId }, dependencies) =>
  concludeRun({ ...dependencies, awaitsSweeps: dependencies.origin === 'aws' }, runId),
);

/** The tasks that may send alerts. */
export const concludeTasks = dispatch({
  conclude,
  'test-alert': async (_, { config }) => ({ channels: await sendTestAlert({ channels: deployedChannels(config) }) }),
});
