import { some } from '../../base/wording.ts';
import { type Judgement, unknown, violated } from '../../engine/judging/invariant.ts';
import { ALL_NODES, isLeaving } from '../../engine/judging/node-record.ts';
import { isRemoval, type Lives, lastBy, livePodsAt, type WorkloadLife } from '../../kit/availability/lives.ts';
import { valueAt } from '../../kit/availability/series.ts';
import type { ServiceLife } from '../../kit/availability/services.ts';
import { DAEMON_SETS } from '../../kubernetes/objects/kinds.ts';
import { isReady } from '../../kubernetes/objects/pod-state.ts';
import { qualifiedName } from '../../kubernetes/objects/target.ts';
import type { GuardHistory } from './history.ts';
import type { Wait } from './judging/recovery.ts';
import { SILENT_NODES } from './record.ts';

// A workload can have all the ready pods that its controller wants, and serve nobody.

/** The qualified names of those Services that had that selector at that time. */
function namesAt(services: readonly ServiceLife[], time: number): Set<string> {
  const current = services.filter(({ since, until }) => since.at <= time && !(until && until.at <= time));
  return new Set(current.map(({ object }) => qualifiedName(object.metadata)));
}

/** The Services that have a selector, and no pod that it matches. With the parameter `selector`, not all pods are watched. */
function emptyServices(lives: Lives, time: number): Set<string> {
  if (lives.hasSelector) return new Set();
  const pods = lives.workloads.flatMap((life) => livePodsAt(life, time));
  const served = namesAt(pods.flatMap(lives.servicesOf), time);
  const selecting = lives.services.filter(({ object }) => Object.keys(object.spec?.selector ?? {}).length > 0);
  return new Set([...namesAt(selecting, time)].filter((name) => !served.has(name)));
}

function lostService(lives: Lives, life: WorkloadLife, { occasion, over }: Wait, empty: Set<string>): Judgement | [] {
  if (empty.size === 0 || livePodsAt(life, over.at).length === 0) return [];
  const had = namesAt(livePodsAt(life, lives.start.at).filter(isReady).flatMap(lives.servicesOf), lives.start.at);
  const name = [...had].find((each) => empty.has(each))?.split('/')[1];
  if (!name) return [];
  return violated(`Service ${name} selected its pods at the start, and no pod at all ${occasion}`, {
    remedy: `Make the selector of Service ${name} and the labels of the pods match again.`,
    at: over.at,
  });
}

/** Its count follows the nodes' labels and taints, which an upgrade can change. */
function lostNodes(lives: Lives, life: WorkloadLife, { occasion, over }: Wait, staying: Set<string>): Judgement | [] {
  if (life.subject.kind !== DAEMON_SETS.kind || valueAt(life.intents, over.at)?.wanted !== 0) return [];
  const [first, last] = [lastBy(life.controllers, lives.start.at), lastBy(life.controllers, over.at)];
  if (!last || isRemoval(last) || last.object.metadata.generation !== first?.object.metadata.generation) return [];
  const nodes = livePodsAt(life, lives.start.at).flatMap(
    ({ spec }) => (staying.has(spec?.nodeName ?? '') && spec?.nodeName) || [],
  );
  if (nodes.length === 0) return [];
  return unknown(
    `was scheduled on no node ${occasion}, though it was not edited and it had run on ${some(nodes)}; it is not known whether that was deliberate`,
    "Check the nodes' labels and taints against its node selector and tolerations.",
  );
}

function onSilentNodes(life: WorkloadLife, { occasion, over }: Wait, silent: string[]): Judgement | [] {
  const pods = silent.length > 0 ? livePodsAt(life, over.at).filter(isReady) : [];
  const nodes = silent.filter((name) => pods.some(({ spec }) => spec?.nodeName === name));
  if (nodes.length === 0) return [];
  return unknown(
    `had pods on ${some(nodes)}, whose kubelet had stopped renewing its Lease ${occasion}, so their readiness proves nothing`,
    'Check the kubelet on that node.',
  );
}

export function hiddenOutages(
  { timeline, replays: { lives } }: GuardHistory,
  wait: Wait,
): (life: WorkloadLife) => Judgement[] {
  const empty = emptyServices(lives, wait.over.at);
  const nodes = timeline.worldAt(wait.over.at).objects(ALL_NODES);
  const staying = new Set(nodes.flatMap((node) => (isLeaving(node) ? [] : node.metadata.name)));
  const silent = timeline.readings(SILENT_NODES, wait.occasion).at(-1)?.value ?? [];
  return (life) =>
    [
      lostService(lives, life, wait, empty),
      lostNodes(lives, life, wait, staying),
      onSilentNodes(life, wait, silent),
    ].flat();
}
