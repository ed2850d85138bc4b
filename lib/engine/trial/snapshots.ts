import pLimit from 'p-limit';
import type { Fingerprint } from '../../kubernetes/client/fingerprint-format.ts';
import { NAMESPACES, NODES, type Node, PODS, type Pod } from '../../kubernetes/objects/kinds.ts';
import { isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { prune } from '../../kubernetes/objects/prune.ts';
import { readDocument, writeDocument } from '../../store/documents.ts';
import type { Store } from '../../store/store.ts';
import { packSnapshot, type Snapshot, snapshotSchema } from '../../timeline/snapshot.ts';
import { hasLostNamespace } from './halts.ts';
import type { Invocation } from './invocation.ts';
import { workNamespaceOf } from './retained.ts';
import { isRetained } from './scenario-kinds.ts';
import { type TrialId, trialKey } from './trial.ts';

type Side = 'before' | 'after';

const snapshotKey = (id: TrialId, side: Side): string => `${trialKey(id)}/${side}.json`;

export function readSnapshot(store: Store, id: TrialId, side: Side): Promise<Snapshot | undefined> {
  return readDocument(store, snapshotKey(id, side), snapshotSchema);
}

/** A scenario with a pod on every node watches the nodes itself; it does not ask for each again. */
const MOST_NODES_READ = 100;

async function readNodes({ cluster, recorder }: Invocation, earlier: string[]): Promise<Snapshot['nodes']> {
  const watched: Pod[] = Object.values(recorder.everything()).flat();
  const pods = watched.filter(({ kind }) => kind === PODS.kind);
  const hosting = pods.flatMap((pod) => pod.spec?.nodeName ?? []);
  const names = [...new Set([...earlier, ...hosting])].slice(0, MOST_NODES_READ);
  const read = await pLimit(10).map(names, (name) =>
    cluster.get(NODES, { name }).then(
      (node): [string, Node | null][] => [[name, node ? prune(NODES.kind, node) : null]],
      () => [],
    ),
  );
  return Object.fromEntries(read.flat());
}

async function hasLostWorkNamespace({ cluster, trial, checkpoint }: Invocation): Promise<boolean> {
  if (!isRetained(trial.scenario)) return hasLostNamespace(cluster, trial);
  const namespace = await cluster.get(NAMESPACES, {
    name: workNamespaceOf(trial.scenario, trial.id, checkpoint.settings),
  });
  return !namespace || isTerminating(namespace);
}

export async function takeSnapshot(invocation: Invocation, side: Side, fingerprint?: Fingerprint): Promise<void> {
  const { store, id, clock } = invocation.trial;
  const before = side === 'after' ? await readSnapshot(store, id, 'before') : undefined;
  const snapshot: Snapshot = {
    takenAt: clock.now(),
    fingerprint,
    namespaceLost: await hasLostWorkNamespace(invocation).catch(() => undefined),
    objects: invocation.recorder.everything(),
    nodes: await readNodes(invocation, Object.keys(before?.nodes ?? {})),
  };
  await writeDocument(store, snapshotKey(id, side), packSnapshot(snapshot));
}
