import type { Node } from '../objects/kinds.ts';
import { isNodeReady, readyCondition } from '../objects/node-state.ts';
import { podCondition } from '../objects/pod-state.ts';
import { describePod, type Target } from '../objects/target.ts';
import { EVICTION_ANSWERS } from './eviction-record.ts';
import type { Finding, Recording } from './invariant.ts';
import { OUR_PODS } from './pods.ts';

const AUTOSCALER_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted', 'karpenter.sh/disruption'];

function fateOf(before: Node | null | undefined, after: Node | null): string | undefined {
  if (after === null) return 'was removed';
  if (before && before.metadata.uid !== after.metadata.uid) return 'was replaced';
  if (after.spec?.taints?.some(({ key }) => AUTOSCALER_TAINTS.includes(key))) return 'was taken by an autoscaler';
  if (!isNodeReady(after)) return 'stopped being Ready';
  const flapped = before && readyCondition(before)?.lastTransitionTime !== readyCondition(after)?.lastTransitionTime;
  return flapped ? 'was not Ready for a time' : undefined;
}

function nodeCause({ before, after }: Recording, name: string): string | undefined {
  const node = after?.nodes[name];
  const fate = node === undefined ? undefined : fateOf(before?.nodes[name], node);
  return fate && `node ${name} ${fate} during the run`;
}

function podCause({ timeline }: Recording, pod: Target, watch = OUR_PODS): string | undefined {
  const reason = timeline
    .life(watch, pod.uid)
    .map(({ object }) => podCondition(object, 'DisruptionTarget'))
    .find((condition) => condition?.status === 'True')?.reason;
  const wasOurs = reason === 'EvictionByEvictionAPI' && timeline.readings(EVICTION_ANSWERS, pod.uid).length > 0;
  return reason && !wasOurs ? `${describePod(pod)} was disrupted from outside (${reason})` : undefined;
}

/** A disruption that was not ours and that explains a finding, which then says nothing about the guarantee. */
export function outsideCause(recording: Recording, { pod, watch, node = pod?.node }: Finding): string | undefined {
  return (node && nodeCause(recording, node)) || (pod && podCause(recording, pod, watch));
}
