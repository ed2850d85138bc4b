import { EventEmitter, once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { ALL_NODES } from '../../lib/engine/judging/node-record.ts';
import { OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { LEASES, NODES, PODS } from '../../lib/kubernetes/objects/kinds.ts';
import { prune } from '../../lib/kubernetes/objects/prune.ts';
import { share, sharer } from '../../lib/kubernetes/objects/sharing.ts';
import { becomesCovered, OUR_DAEMON_SETS } from '../../lib/scenarios/daemonset-upgrade/coverage.ts';
import { watchOf } from '../../lib/timeline/entries.ts';
import { cursorSchema } from '../../lib/timeline/follower.ts';
import { startRecorder } from '../../lib/timeline/recorder.ts';
import { packSnapshot, snapshotSchema } from '../../lib/timeline/snapshot.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';
import { node } from '../support/nodes.ts';
import { added, listed, pod, synced } from '../support/timelines.ts';

const stored = (value) => JSON.parse(JSON.stringify(value));
const turn = () => new Promise((resolve) => setImmediate(resolve));
const named = (name, more = {}) => ({ ...more, metadata: { name, uid: name, resourceVersion: '1', ...more.metadata } });
const many = (count) => Array.from({ length: count }, (_, index) => named(`n${index}`));

/** A server of one resource. With `pace`, each event takes that long by a clock that only it moves. */
function serving(resource, initial, pace = 0) {
  const objects = new Map(initial.map((object) => [object.metadata.uid, object]));
  const [log, asked, news] = [[], [], new EventEmitter()];
  let time = 0;
  const version = () => String(log.length + 1);
  const source = {
    async list(_, scope) {
      asked.push(scope);
      const items = scope.fieldSelector ? [] : [...objects.values()].map((each) => prune(resource.kind, stored(each)));
      return { items, resourceVersion: version() };
    },
    async *watch(_, __, from, signal) {
      for (let next = Number(from) - 1; ; next++) {
        while (next === log.length) await once(news, 'news', { signal });
        if (pace) await turn();
        time += pace;
        yield stored(log[next]);
      }
    },
  };
  return {
    asked,
    watch: watchOf('things', resource),
    write(object, type = 'MODIFIED') {
      log.push({ type, object });
      object.metadata.resourceVersion = version();
      if (type === 'DELETED') objects.delete(object.metadata.uid);
      else objects.set(object.metadata.uid, object);
      news.emit('news');
    },
    record(options = {}) {
      const clock = pace ? { now: () => time, sleep: turn } : systemClock;
      const recorder = startRecorder({ cursors: [], source: async () => source, clock, ...options });
      onTestFinished(recorder.stop);
      return recorder;
    },
  };
}

async function changesOf(recorder) {
  await recorder.sync();
  const { entries, cursors } = stored(recorder.take());
  const changes = entries.filter(({ type, change }) => type === 'change' && change !== 'listed');
  return { cursors, changes: changes.map(({ change, object }) => `${change} ${object.metadata.name}`) };
}

test('sharing never changes what a value is, nor what it is shared with', () => {
  const key = fc.constantFrom('a', 'b', '0', 'length', 'constructor');
  const value = fc.anything({ key, values: [fc.constantFrom(0, 1, 'x', null, undefined)], maxDepth: 2, maxKeys: 3 });
  const property = fc.property(value, value, (like, fresh) => {
    const [likeWas, freshWas] = structuredClone([like, fresh]);
    expect(isDeepStrictEqual([share(like, fresh), like], [freshWas, likeWas])).toBe(true);
  });
  fc.assert(property, { numRuns: 2000 });
});

test("a state holds only what differs from the object's last, or from a sibling's", () => {
  const shared = sharer();
  const state = (name, phase) => named(name, { spec: { containers: [{ image: 'app' }] }, status: { phase } });
  const [first, sibling, second] = [state('a', 'Pending'), state('b', 'Running'), state('a', 'Failed')].map(shared);
  expect(sibling.spec).toBe(first.spec);
  expect(second.metadata).toBe(first.metadata);
  expect([first, second].map(({ status }) => status.phase)).toEqual(['Pending', 'Failed']);
});

test('a large watch is handed over packed, and the next invocation has every object, the latest change included', async () => {
  const server = serving(PODS, many(620));
  const first = server.record();
  await first.watch(server.watch, {});
  first.take();
  server.write(named('n7', { status: { phase: 'Failed' } }));
  const { cursors } = await changesOf(first);
  expect(cursors[0].objects).toBeUndefined();

  const next = server.record({ cursors: cursorSchema.array().parse(cursors) });
  expect(next.objects(server.watch)).toEqual(stored(first.objects(server.watch)));
  expect(next.objects(server.watch)[7].status.phase).toBe('Failed');
});

test('a snapshot packs only its large watches, and reads back as it was', () => {
  const snapshot = { takenAt: 1, nodes: {}, objects: { large: many(620), small: many(2) } };
  const document = stored(packSnapshot(snapshot));
  expect(Object.keys(document.objects)).toEqual(['small']);
  expect(stored(snapshotSchema.parse(document))).toEqual(snapshot);
  expect(snapshotSchema.parse(stored(snapshot))).toEqual(snapshot);
});

test("a Node's heartbeat is not recorded, and a change of its condition is", async () => {
  const node = (name, status, lastHeartbeatTime) =>
    named(name, { status: { conditions: [{ type: 'Ready', status, lastHeartbeatTime }] } });
  const server = serving(NODES, [node('a', 'True', '1'), node('b', 'True', '1')]);
  const recorder = server.record();
  await recorder.watch(server.watch, {});
  server.write(node('a', 'True', '2'));
  server.write(node('b', 'False', '2'));
  server.write(node('a', 'True', '2'), 'DELETED');
  expect((await changesOf(recorder)).changes).toEqual(['modified b', 'deleted a']);
});

test('with renewalsOf, other Leases stay current, and all but their renewals is recorded, in later invocations too', async () => {
  const lease = (name, renewTime, metadata = {}) => named(name, { metadata, spec: { renewTime } });
  const server = serving(LEASES, [
    lease('chosen', '1'),
    lease('quiet', '1'),
    lease('adopted', '1'),
    lease('lost', '1'),
  ]);
  const first = server.record();
  await first.watch(server.watch, {});
  await first.watch({ ...server.watch, renewalsOf: ['chosen'] }, {});
  const recorder = server.record({ cursors: cursorSchema.array().parse((await changesOf(first)).cursors) });
  server.write(lease('chosen', '2'));
  server.write(lease('quiet', '2'));
  server.write(lease('adopted', '2', { ownerReferences: [{ uid: 'other' }] }));
  server.write(lease('lost', '2'), 'DELETED');
  expect((await changesOf(recorder)).changes).toEqual(['modified chosen', 'modified adopted', 'deleted lost']);
  expect(recorder.objects(server.watch)[1].spec.renewTime).toBe('2');

  await recorder.watch(server.watch, {});
  server.write(lease('quiet', '3'));
  expect((await changesOf(recorder)).changes).toEqual(['modified quiet']);
});

test('a watch that needs 30 s to work off a backlog is waited for, and leaves no gap', async () => {
  const server = serving(PODS, many(1), 1000);
  const recorder = server.record();
  await recorder.watch(server.watch, {});
  for (let count = 0; count < 30; count++) server.write(named('n0'));
  expect((await changesOf(recorder)).changes).toHaveLength(30);
});

test('a backlog of entries is reported once, until it is taken', async () => {
  const onBacklog = vi.fn();
  const recorder = serving(PODS, []).record({ onBacklog });
  const write = async (count) => {
    for (let at = 0; at < count; at++) recorder.write({ type: 'synced', at, watches: [] });
    await turn();
    return onBacklog.mock.calls.length;
  };
  expect([await write(100), await write(5000)]).toEqual([0, 1]);
  recorder.take();
  expect([await write(100), await write(5000)]).toEqual([1, 2]);
});

test('a watch of all namespaces asks for the revision within one', async () => {
  const server = serving(PODS, [named('a', { metadata: { namespace: 'shop' } })]);
  await server.record().watch(server.watch, {});
  await turn();
  expect(server.asked.filter(({ fieldSelector }) => fieldSelector)).toMatchObject([{ namespace: 'shop' }]);
});

test('the very change that makes a DaemonSet cover 1,000 nodes is found in a few dozen checks', () => {
  const nodes = many(1000).map(({ metadata }) => node(metadata.name));
  const counts = { desiredNumberScheduled: 1000, currentNumberScheduled: 1000, numberReady: 1000 };
  const watches = [OUR_PODS, ALL_NODES, OUR_DAEMON_SETS];
  const timeline = timelineOf([
    ...nodes.map((each) => listed(0, each, ALL_NODES)),
    listed(0, named('ds', { status: { observedGeneration: 1, ...counts } }), OUR_DAEMON_SETS),
    synced(1, watches),
    ...nodes.map(({ metadata: { name } }, index) => added(10 + index, pod(`on-${name}`, { node: name }))),
  ]);
  const isCovered = becomesCovered(new Set(nodes.map(({ metadata }) => metadata.uid)));
  let looks = 0;
  const counted = (world) => ({
    objects(watch) {
      if (watch === ALL_NODES) looks++;
      return world.objects(watch);
    },
  });
  expect(timeline.when(watches, (world) => isCovered(counted(world)), 2).reached.at).toBe(1009);
  expect(looks).toBeLessThan(40);
});
