import { Unfit } from '../base/errors.ts';
import type { Run } from '../engine/run.ts';
import { podsOf, type Replicas } from '../invariants/availability.ts';
import { KUBELET_BACK, RESTARTED_NODE } from '../invariants/restart-record.ts';
import { NODES } from '../objects/kinds.ts';
import { isHealthy } from '../objects/pod-state.ts';
import { type Target, targetOf } from '../objects/target.ts';
import {
  awaitKubelet,
  needsWayToRestart,
  prepareSignal,
  RESTART_PERMISSIONS,
  restartKubelet,
} from '../steps/kubelet-restart.ts';
import { stepOf } from './definition.ts';
import type { Step } from './types.ts';

async function selectedHolder(run: Run, replicas: Replicas): Promise<Target> {
  const holders = podsOf(run, replicas)
    .filter(isHealthy)
    .map(({ spec }) => spec?.nodeName);
  const { items } = await run.cluster.list(NODES, { labelSelector: run.nodes });
  const node = items.find(({ metadata }) => holders.includes(metadata.name));
  if (!node) throw new Unfit(`no node that matches ${run.nodes} holds one of the scenario's pods`);
  return targetOf(node);
}

/**
 * The steps that restart the kubelet of a node of `--nodes` that holds one of the pods, wait for it, and record for
 * `hold` more. They mark `KUBELET_RESTART`, and need the allowance `restart`.
 */
export function restartSteps(replicas: Replicas, { within, hold }: { within: number; hold: number }): Step[] {
  return [
    stepOf({
      name: 'Choose a kubelet, and the way to restart it',
      role: 'arrange',
      kind: 'restart',
      permissions: () => RESTART_PERMISSIONS,
      check: needsWayToRestart,
      async act(run) {
        await run.remember(RESTARTED_NODE, () => selectedHolder(run, replicas));
        await prepareSignal(run, within);
      },
    }),
    stepOf({
      name: 'Restart the kubelet',
      role: 'disrupt',
      allowance: 'restart',
      act: (run) => restartKubelet(run, within),
    }),
    stepOf({
      name: 'Wait for it to start again, and watch',
      role: 'observe',
      async act(run) {
        await awaitKubelet(run, within);
        await run.hold({ since: run.recall(KUBELET_BACK), within: hold });
      },
    }),
  ];
}
