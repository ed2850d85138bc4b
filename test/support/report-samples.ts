import { foldVerdicts, type RunResult, type ScenarioResult } from '../../lib/engine/judging/result.ts';
import { createCheckpoint, readCheckpoint, writeCheckpoint, writeChunk } from '../../lib/engine/trial/checkpoint.ts';
import { trialKey } from '../../lib/engine/trial/trial.ts';
import { NODES } from '../../lib/kubernetes/objects/kinds.ts';
import { advance } from '../../lib/results/history/advance.ts';
import { emptyHistory } from '../../lib/results/history/history-format.ts';
import { historyKey } from '../../lib/results/history/record-result.ts';
import { writeDocument } from '../../lib/store/documents.ts';
import type { Store } from '../../lib/store/store.ts';
import { type Entry, watchOf } from '../../lib/timeline/entries.ts';
import { failed, fingerprintOf, invariant, passed, timeOf, unjudged } from './nights.ts';
import { added, gap, listed, modified, pod, reading, synced } from './timelines.ts';

// Made-up runs and fleets, for sizes and texts that the lab does not produce.

export const HOSTILE =
  '</script><img src=x onerror=alert(1)>"\'&amp; <!-- ]]> `` | [a](http://127.0.0.1:9/) @team #1 $& \u202e\u0000\u001b[31m\ud800\n\n# end';

export const runIdOf = (night: number) =>
  `${new Date(timeOf(night)).toISOString().slice(0, 10).replaceAll('-', '')}-040000-abcdef`;

export const step = (at: number, name: string, state = 'started', role = 'arrange') =>
  ({ type: 'step', at, step: name, role, state }) as Entry;

export const NODE_WATCH = watchOf('nodes', NODES);

export const node = (name: string, ready = 'True', spec = {}) => ({
  kind: 'Node',
  metadata: { name, uid: `uid-${name}`, resourceVersion: '1' },
  spec,
  status: { conditions: [{ type: 'Ready', status: ready }], nodeInfo: { kubeletVersion: 'v1.34.3' } },
});

export function runOf(results: ScenarioResult[], runId = runIdOf(0)): RunResult {
  const own = results.map((result) => ({ ...result, runId, key: trialKey({ ...result, runId }) }));
  return { formatVersion: 1, runId, verdict: foldVerdicts(own.map(({ verdict }) => verdict)), results: own };
}

export async function storeRun(store: Store, run: RunResult): Promise<RunResult> {
  await writeDocument(store, `runs/${run.runId}/result.json`, run);
  return run;
}

export async function storeRecording(store: Store, id: ScenarioResult, entries: Entry[], more = {}) {
  const settings = { image: 'busybox', allow: [], params: {}, companions: [] };
  await createCheckpoint(store, id, { settings, executionId: 'test', now: Date.parse(id.startedAt) } as never);
  const chunks = [await writeChunk(store, id, { sequence: 1, step: 'all', retries: 0 }, entries)];
  await writeCheckpoint(store, id, { ...(await readCheckpoint(store, id)), chunks, closed: true, ...more });
}

const BLIP = { at: timeOf(0) + 4_500_000, ms: 15 };

/** Two hours with this many pods, of which the last is not Ready for 15 ms. */
export async function storeLongRun(store: Store, pods: number): Promise<RunResult> {
  const at = (seconds: number) => timeOf(0) + Math.round(seconds * 1000);
  const nodes = Array.from({ length: Math.ceil(pods / 20) }, (_, index) => `node-${index + 1}`);
  const podAt = (index: number, more = {}) => pod(`web-${index + 1}`, { node: nodes[index % nodes.length], ...more });
  const entries = [
    step(at(0), 'Start the pods'),
    ...nodes.flatMap((name, index) => [
      listed(at(0), node(name), NODE_WATCH),
      modified(at(1900 + index * 40), node(name, 'True', { unschedulable: true }), NODE_WATCH),
      modified(at(2100 + index * 40), node(name, 'Unknown'), NODE_WATCH),
      modified(at(2400 + index * 40), node(name), NODE_WATCH),
      reading(at(4000), { probe: 'running-pods' }, name, { uids: ['a'] }),
    ]),
    ...Array.from({ length: pods }, (_, index) => [
      added(at(1 + index / 2), podAt(index, { ready: false, phase: 'Pending' })),
      modified(at(30 + index / 2), podAt(index, { ready: false })),
      modified(at(200 + index / 2), podAt(index)),
    ]).flat(),
    step(at(1800), 'Upgrade the cluster', 'started', 'disrupt'),
    gap([at(3000), at(3200)], { id: 'pods', server: 'host' } as never),
    modified(BLIP.at, podAt(pods - 1, { ready: false })),
    modified(BLIP.at + BLIP.ms, podAt(pods - 1)),
    step(at(5400), 'Watch them stay Ready', 'started', 'observe'),
    synced(at(7200)),
  ].sort((a, b) => a.at - b.at);
  const violation = invariant('pods-stay-ready', 'violated', {
    message: `pod ns/web-${pods} stopped being Ready 45 min after the upgrade`,
    seen: [{ at: BLIP.at, uid: `uid-web-${pods}` }],
  });
  const run = runOf([failed(0, [], { scenario: 'upgrade', durationMs: 7_200_000, invariants: [violation] })]);
  await storeRecording(store, run.results[0], entries);
  return storeRun(store, run);
}

/** A failure in which every text that a cluster or a configuration can supply is hostile. */
export async function storeHostileRun(store: Store): Promise<RunResult> {
  const [text, at] = [HOSTILE, timeOf(0)];
  const violation = invariant(text, 'violated', {
    guarantee: text,
    evidence: [text],
    seen: [{ at, uid: `uid-${text}` }],
  });
  const fingerprint = { server: { version: text, platform: text }, addons: { [text]: [text] }, webhooks: [text] };
  const lists = { notes: [text], leftovers: [text], changedSinceLastPass: [text], invariants: [violation] };
  const cluster = '"><img src=x onerror=alert(1)> ☃/#?%';
  const run = runOf([
    failed(0, [], { cluster, reason: text, remedy: text, cleanup: 'incomplete', fingerprint, ...lists }),
    unjudged(0, 'inconclusive', { cluster, scenario: 'other', reason: text }),
    unjudged(0, 'skipped', { cluster, scenario: 'third', reason: text }),
  ]);
  const [result] = run.results;
  await storeRecording(store, result, [
    step(at, text, 'started', 'disrupt'),
    added(at, pod(text, { node: text })),
    reading(at + 500, { probe: text }, text, { error: text }),
    synced(at + 1000),
  ]);
  const snapshot = (labels) => ({ takenAt: at, objects: { pods: [pod(text, { labels })] }, nodes: {} });
  await writeDocument(store, `${result.key}/before.json`, snapshot({}));
  await writeDocument(store, `${result.key}/after.json`, snapshot({ [text]: text }));
  await writeDocument(store, `${result.key}/evidence.json`, {
    events: [{ at: text, type: 'Warning', reason: 'Failed', object: text, message: text, count: 2 }],
    pods: [{ name: text, node: text, state: text }],
    logs: [{ pod: text, tail: text }],
    missing: [text],
  });
  await storeHistory(store, [result]);
  return storeRun(store, run);
}

export async function storeHistory(store: Store, results: ScenarioResult[], origin: 'aws' | 'terminal' = 'aws') {
  const [{ cluster, scenario }] = results;
  const history = results.reduce((so, result) => advance(so, result).history, emptyHistory(cluster, scenario));
  await writeDocument(store, historyKey(cluster, scenario, origin), history);
}

/** Every cluster is upgraded in its last fortnight. After that a few fail, slow down or cannot be judged. */
export function fleetNight(night: number, nights: number, cluster: number, scenario: number): ScenarioResult {
  const isUpgraded = night >= nights - 12 + (cluster % 5);
  const version = isUpgraded ? 'v1.34.3' : 'v1.33.4';
  const noise = (night * 7919 + cluster * 104_729 + scenario * 31) % 997;
  const pace = isUpgraded && cluster % 20 === 1 && scenario === 0 ? 12 : 1;
  const more = {
    runId: runIdOf(night),
    cluster: `cluster-${cluster + 1}`,
    scenario: `scenario-${scenario + 1}`,
    timings: { 'pods-gone': (3000 + noise) * pace, 'pods-ready': 1500 + (noise % 400) },
    fingerprint: { ...fingerprintOf(version), server: { version, platform: 'linux/arm64' } },
  };
  if (isUpgraded && cluster % 20 === 2 && scenario === 1) return failed(night, ['safe'], more);
  return noise % 61 === 0 ? unjudged(night, 'inconclusive', { ...more, timings: {} }) : passed(night, more);
}

export async function storeFleet(store: Store, { clusters, scenarios, nights }) {
  for (let row = 0; row < clusters * scenarios; row++) {
    const [cluster, scenario] = [Math.floor(row / scenarios), row % scenarios];
    await storeHistory(
      store,
      Array.from({ length: nights }, (_, night) => fleetNight(night, nights, cluster, scenario)),
    );
  }
}
