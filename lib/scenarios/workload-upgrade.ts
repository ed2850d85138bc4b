import { arrange, observe, scenario } from '../engine/scenario.ts';
import { judgeRollouts } from '../invariants/rollouts.ts';
import { INVENTORY_BEFORE, SERVING } from '../invariants/workload-record.ts';
import { workloadInvariants } from '../invariants/workloads.ts';
import { checkUpgradeHook, UPGRADE_PARAMS, UPGRADE_PERMISSIONS, upgradeSteps } from '../steps/upgrade.ts';
import {
  checkWorkloads,
  startWorkloads,
  takeInventory,
  WORKLOAD_PARAMS,
  WORKLOAD_PERMISSIONS,
  watchWorkloads,
} from '../steps/upgrade-workloads.ts';

export const workloadUpgrade = scenario({
  name: 'workload-upgrade',
  summary: 'An upgrade neither rolls out nor loses a StatefulSet, a Deployment, a Job, a ConfigMap or a Secret.',
  observer: true,
  params: { ...UPGRADE_PARAMS, ...WORKLOAD_PARAMS },
  needs: {
    optional: ['upgrade'],
    permissions: [...UPGRADE_PERMISSIONS, ...WORKLOAD_PERMISSIONS],
    cluster: checkUpgradeHook,
  },
  steps: (params) => [
    arrange('Start the workloads, and take stock of them', async (run) => {
      await watchWorkloads(run);
      await run.remember(INVENTORY_BEFORE, () => startWorkloads(run, params.startup).then(() => takeInventory(run)));
    }),
    ...upgradeSteps(params),
    observe('Read the mounts, and take stock again', (run) => checkWorkloads(run, params.deadline)),
  ],
  invariants: ({ deadline }) =>
    workloadInvariants(deadline, ({ timeline, since }) => judgeRollouts(timeline, { watches: SERVING, since })),
});
