import type { Patience, Run } from '../engine/run.ts';
import type { Permission } from '../engine/scenario.ts';
import { describeState } from '../invariants/pods.ts';
import { LACKING, type Recovering } from '../invariants/removal-record.ts';
import { movesInDrain } from '../objects/drain-rules.ts';
import { type KubeObject, PODS, type Pod, type Resource, resource } from '../objects/kinds.ts';
import { controllerOf } from '../objects/ownership.ts';
import { isHealthy } from '../objects/pod-state.ts';
import { isLive } from '../objects/workload-state.ts';
import { podsOn } from './drain.ts';

const SYSTEM = 'kube-system';

type Replicated = KubeObject & { spec?: { replicas?: number } };

const REPLICATED: Resource<Replicated>[] = [
  resource('ReplicaSet', 'replicasets.apps'),
  resource('StatefulSet', 'statefulsets.apps'),
  resource('ReplicationController', 'replicationcontrollers'),
];

export const DISPLACED_PERMISSIONS: Permission[] = [
  { resource: PODS, verbs: ['list'] },
  ...REPLICATED.map((each) => ({ resource: each, verbs: ['get'] })),
];

/** How well one controller's pods were before the disruption. No more than that is asked of them afterwards. */
export interface Tally {
  namespace: string;
  kind: string;
  name: string;
  uid: string;
  healthy: number;
  unready: number;
}

const isUnready = (pod: Pod): boolean => isLive(pod) && !isHealthy(pod);

async function podsByOwner({ cluster }: Run, namespaces: string[]): Promise<Map<string, Pod[]>> {
  const byOwner = new Map<string, Pod[]>();
  for (const namespace of new Set(namespaces)) {
    for (const pod of (await cluster.list(PODS, { namespace })).items) {
      const { uid } = controllerOf(pod) ?? pod.metadata;
      const pods = byOwner.get(uid) ?? [];
      byOwner.set(uid, pods);
      pods.push(pod);
    }
  }
  return byOwner;
}

/** The workloads that a drain of this node would move, and the system's. A Job's pods come and go, so it is left out. */
export async function tallyWorkloads(run: Run, node: string): Promise<Tally[]> {
  const moving = (await podsOn(run, node)).filter(movesInDrain);
  const displaced = new Set(moving.map((pod) => controllerOf(pod)?.uid));
  const byOwner = await podsByOwner(run, [SYSTEM, ...moving.flatMap(({ metadata }) => metadata.namespace ?? [])]);
  return [...byOwner].flatMap(([uid, pods]) => {
    const [first] = pods;
    if (!first) return [];
    const { namespace = '' } = first.metadata;
    const { kind, name } = controllerOf(first) ?? { kind: 'Pod', name: first.metadata.name };
    if (kind === 'Job' || (namespace !== SYSTEM && !displaced.has(uid))) return [];
    return {
      namespace,
      kind,
      name,
      uid,
      healthy: pods.filter(isHealthy).length,
      unready: pods.filter(isUnready).length,
    };
  });
}

async function shortfallOf(run: Run, before: Tally, pods: Pod[]): Promise<string | undefined> {
  const workload = `${before.kind} ${before.namespace}/${before.name}`;
  const unready = pods.filter(isUnready);
  const healthy = pods.filter(isHealthy).length;
  const replicated = REPLICATED.find(({ kind }) => kind === before.kind);
  const stuck = unready[0] ? ` (${describeState(unready[0])})` : '';
  if (!replicated) return unready.length > before.unready ? `${workload} was not ready${stuck}` : undefined;
  if (healthy >= before.healthy) return undefined;
  // It may have been scaled down, rolled out or deleted in the meantime.
  const controller = await run.cluster.get(replicated, before);
  const wanted = controller?.metadata.uid === before.uid ? Math.min(before.healthy, controller.spec?.replicas ?? 1) : 0;
  return healthy < wanted ? `${workload} had ${healthy} of ${wanted} pods ready${stuck}` : undefined;
}

/** The workloads that are worse off than they were. */
export async function shortfalls(run: Run, tallies: readonly Tally[]): Promise<string[]> {
  const byOwner = await podsByOwner(
    run,
    tallies.map(({ namespace }) => namespace),
  );
  const found: string[] = [];
  for (const tally of tallies) {
    const shortfall = await shortfallOf(run, tally, byOwner.get(tally.uid) ?? []);
    if (shortfall) found.push(shortfall);
  }
  return found;
}

/** Looks, and records each look, until nothing is lacking or the time is up. Returns what is lacking then. */
export async function awaitNoLack(
  run: Run,
  subject: Recovering,
  look: () => Promise<string[]>,
  patience: Patience & { every: number },
): Promise<string[]> {
  let lacking: string[] = [];
  const isWhole = async (): Promise<boolean> => {
    lacking = await run.read(LACKING, subject, look);
    return lacking.length === 0;
  };
  await run.poll(isWhole, patience);
  return lacking;
}
