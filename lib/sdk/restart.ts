import { Trouble, Unfit } from '../base/errors.ts';
import type { Effect } from '../engine/trial/scenario.ts';
import type { StepContext } from '../engine/trial/step-context.ts';
import { podsOf, type Replicas } from '../kit/availability/replicas.ts';
import { unseenStart } from '../kit/kubelet/invariants.ts';
import { KUBELET_BACK, RESTART_DOUBT, RESTARTED_NODE } from '../kit/kubelet/record.ts';
import {
  ageContainers,
  awaitKubelet,
  needsWayToRestart,
  prepareSignal,
  RESTART_PERMISSIONS,
  restartKubelet,
} from '../kit/kubelet/restart.ts';
import { NODES } from '../kubernetes/objects/kinds.ts';
import { isHealthy } from '../kubernetes/objects/pod-state.ts';
import { type Target, targetOf } from '../kubernetes/objects/target.ts';
import { checked, fields, MILLISECONDS, REPLICAS } from './arguments.ts';
import { stepOf } from './definition.ts';
import type { Step } from './types.ts';

async function selectedHolder(run: StepContext, replicas: Replicas): Promise<Target> {
  const holders = podsOf(run, replicas)
    .filter(isHealthy)
    .map(({ spec }) => spec?.nodeName);
  const { items } = await run.cluster.list(NODES, { labelSelector: run.nodes });
  const node = items.find(({ metadata }) => holders.includes(metadata.name));
  if (!node) throw new Unfit(`no node that matches ${run.nodes} holds one of the scenario's pods`);
  return targetOf(node);
}

/** Which one is chosen depends on where the scenario's pods will be. */
async function previewRestarts(run: StepContext): Promise<Effect[]> {
  const { items } = await run.cluster.list(NODES, { labelSelector: run.nodes });
  if (items.length === 0) throw new Unfit(`no node matches ${run.nodes}`);
  const detail = "its kubelet only, if it is the first of these to hold one of the scenario's pods";
  return items.map(({ metadata: { name } }) => ({ action: 'restart', kind: NODES.kind, name, detail }));
}

/** Pods survive a restart that never happened. A violated `kubeletReturns` still outranks this. */
function checkRestarted(run: StepContext, within: number): void {
  if (run.recall(KUBELET_BACK).value) return;
  const kubelet = `the kubelet of ${run.recall(RESTARTED_NODE).value.name}`;
  const { message, remedy } = unseenStart(kubelet, within, run.marked(RESTART_DOUBT)?.value);
  throw new Trouble(message, { remedy });
}

/**
 * The steps that restart the kubelet of a node of `--nodes` that holds one of the pods, wait for it, and record for
 * `hold` more. They first let the containers run for 12 s, since a kubelet forgets the readiness of younger ones. They
 * mark `KUBELET_RESTART`, and need the allowance `restart`.
 */
export const restartSteps = checked(
  'restartSteps',
  { replicas: REPLICAS, patience: fields({ within: MILLISECONDS, hold: MILLISECONDS }) },
  (replicas: Replicas, { within, hold }: { within: number; hold: number }): Step[] => {
    return [
      stepOf({
        name: 'Choose a kubelet, and the way to restart it',
        role: 'arrange',
        kind: 'restart',
        permissions: () => RESTART_PERMISSIONS,
        check: needsWayToRestart,
        preview: previewRestarts,
        async act(run) {
          await run.remember(RESTARTED_NODE, () => selectedHolder(run, replicas));
          await prepareSignal(run, within);
          await ageContainers(run);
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
          checkRestarted(run, within);
          await run.hold({ since: run.recall(KUBELET_BACK), within: hold });
        },
      }),
    ];
  },
);
