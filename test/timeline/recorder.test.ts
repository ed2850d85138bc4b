import { EventEmitter, once } from 'node:events';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Unreachable } from '../../lib/kubernetes/client/answers.ts';
import { CursorExpired } from '../../lib/kubernetes/client/watch-stream.ts';
import { LEASES } from '../../lib/kubernetes/objects/kinds.ts';
import { watchOf } from '../../lib/timeline/entries.ts';
import { startRecorder } from '../../lib/timeline/recorder.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';

const WATCH = watchOf('things', LEASES);
const turn = () => new Promise((resolve) => setImmediate(resolve));

/** A log of changes with a list and a watch over it, whose timing a test controls as a real server's cannot be. */
function changeLog() {
  let time = 0;
  const sleep = (ms) => {
    time += ms;
    return turn();
  };
  const clock = { now: () => ++time, sleep };
  const pass = (ms) => {
    time += ms;
  };
  const state = { log: [], objects: new Map(), compactedAt: 0, connection: 0, stalled: false, down: false };
  const news = new EventEmitter().setMaxListeners(0);
  const write = (name, remove) => {
    const known = state.objects.get(name);
    if (remove && !known) return;
    const version = String(state.log.length + 1);
    const managedFields = [{ time: new Date(time - (time % 1000)).toISOString() }];
    const uid = known?.metadata.uid ?? `${name}-${version}`;
    const object = { metadata: { name, uid, resourceVersion: version, ...(state.stamps && { managedFields }) } };
    if (remove) state.objects.delete(name);
    else state.objects.set(name, object);
    state.log.push({ type: remove ? 'DELETED' : known ? 'MODIFIED' : 'ADDED', object, time: clock.now() });
    news.emit('news');
  };
  const source = {
    serverNow: () => time - (time % 1000),
    async list(_, { fieldSelector }) {
      if (state.down) throw new Unreachable('here', 'down');
      return { items: fieldSelector ? [] : [...state.objects.values()], resourceVersion: String(state.log.length) };
    },
    async *watch(_, __, from, signal) {
      const mine = state.connection;
      if (Number(from) < state.compactedAt) throw new CursorExpired('too old');
      for (let next = Number(from); mine === state.connection; ) {
        if (next < state.log.length && !state.stalled) yield state.log[next++];
        else await once(news, 'news', { signal });
      }
      throw new Error('connection reset');
    },
  };
  const cut = () => {
    state.connection++;
    news.emit('news');
  };
  const start = (cursors = []) => startRecorder({ cursors, source: async () => source, clock });
  const release = () => {
    state.stalled = false;
    news.emit('news');
  };
  return { state, write, cut, start, pass, release };
}

const name = fc.constantFrom('a', 'b', 'c');
const actions = fc.array(
  fc.oneof(
    { weight: 4, arbitrary: fc.record({ do: fc.constant('write'), name, remove: fc.boolean() }) },
    fc.record({ do: fc.constantFrom('cut', 'compact', 'stop', 'resume', 'die', 'wait', 'wait') }),
  ),
  { maxLength: 40, size: 'max' },
);

test('however invocations end and watches are cut, each change is recorded once, in order and within its bounds, or lies in a gap', async () => {
  const property = fc.asyncProperty(actions, async (script) => {
    const { state, write, cut, start } = changeLog();
    let recorder = start();
    await recorder.watch(WATCH, {});
    let { entries, cursors } = recorder.take();
    const stop = (saves) => {
      recorder?.stop();
      const taken = saves && recorder && JSON.parse(JSON.stringify(recorder.take()));
      if (taken) [entries, cursors] = [[...entries, ...taken.entries], taken.cursors];
      recorder = undefined;
    };
    for (const action of script) {
      if (action.do === 'write') write(action.name, action.remove);
      if (action.do === 'cut') cut();
      if (action.do === 'compact') state.compactedAt = state.log.length;
      if (action.do === 'stop' || action.do === 'die') stop(action.do === 'stop');
      if (action.do === 'resume') recorder ??= start(cursors);
      if (action.do === 'wait') await turn();
    }
    recorder ??= start(cursors);
    expect(await recorder.close()).toBeUndefined();
    stop(true);

    const timeline = timelineOf(entries);
    const versions = (objects) => objects.map(({ metadata }) => `${metadata.uid}@${metadata.resourceVersion}`).sort();
    expect(versions(timeline.worldAt().objects(WATCH))).toEqual(versions([...state.objects.values()]));
    const seen = timeline.changes(WATCH);
    const lastSeen = Math.max(0, ...seen.map(({ object }) => Number(object.metadata.resourceVersion)));
    for (const { type, object, time } of state.log) {
      const records = seen.filter(
        (each) =>
          each.object.metadata.resourceVersion === object.metadata.resourceVersion &&
          (each.change === 'deleted') === (type === 'DELETED'),
      );
      expect(records.length).toBeLessThanOrEqual(1);
      const isInGap = timeline.gaps(WATCH, 0).some(({ notBefore, at }) => notBefore - LATENCY <= time && time <= at);
      // No list can show an object that came and went entirely after the last change that was delivered.
      const isInvisible =
        Number(object.metadata.resourceVersion) > lastSeen &&
        seen.every((each) => each.object.metadata.uid !== object.metadata.uid) &&
        state.objects.get(object.metadata.name)?.metadata.uid !== object.metadata.uid;
      if (records[0]) expect(records[0].at).toBeGreaterThanOrEqual(time);
      if (records[0]) expect(records[0].notBefore - LATENCY).toBeLessThanOrEqual(time);
      else expect(isInGap || isInvisible).toBe(true);
    }
  });
  await fc.assert(property, { seed: 3, numRuns: 400 });
});

/** A live change is timed when it arrives. Here that is up to one tick for each action queued before it. */
const LATENCY = 100;

test('a watch that has silently stalled is caught by the list, and its changes get wide bounds', async () => {
  const { state, write, start } = changeLog();
  write('a');
  const recorder = start();
  await recorder.watch(WATCH, {});
  await turn();
  state.stalled = true;
  write('a', true);
  await recorder.sync();
  recorder.stop();
  const timeline = timelineOf(recorder.take().entries);
  expect(timeline.gaps(WATCH, 0)).toMatchObject([{ reason: 'the watch fell behind a list and did not catch up' }]);
  expect(timeline.whenGone(WATCH, 'a-1').missedAt).toBeLessThan(state.log[1].time);
});

test('a server that does not answer at the close leaves a gap, and nothing is taken for synced', async () => {
  const { state, start } = changeLog();
  const recorder = start();
  await recorder.watch(WATCH, {});
  const opened = timelineOf(recorder.take().entries).syncedAt(WATCH);
  state.down = true;
  expect(await recorder.close()).toContain('the timeline could not be closed');
  recorder.stop();
  const timeline = timelineOf(recorder.take().entries);
  expect([timeline.gaps(WATCH, opened).length, timeline.syncedAt(WATCH)]).toEqual([1, undefined]);
});

test('a watch that is asked for twice at once records each change once', async () => {
  const { write, start } = changeLog();
  const recorder = start();
  await Promise.all([recorder.watch(WATCH, {}), recorder.watch(WATCH, {})]);
  write('a');
  await recorder.close();
  await turn();
  expect(recorder.take().entries.filter(({ type }) => type === 'change')).toHaveLength(1);
});

describe('changes that a stalled connection holds back are not taken for live', () => {
  const turns = async (count) => {
    for (let done = 0; done < count; done++) await turn();
  };

  /** Two changes 12 s apart arrive together. Returns how far each one's bounds lie before and after it. */
  async function afterStall(watch, whole, stamps = !watch.isTimed) {
    const { state, write, start, pass, release } = changeLog();
    state.stamps = stamps;
    write('a');
    const recorder = start();
    await recorder.watch(watch, {});
    await turns(3);
    Object.assign(state, { stalled: true, down: whole });
    for (const wait of [5000, 12_000]) {
      await (watch.isTimed ? turns(wait / 1000) : pass(wait));
      write('a');
    }
    await (watch.isTimed ? turns(4) : pass(4000));
    state.down = false;
    release();
    await turns(3);
    recorder.stop();
    const changes = timelineOf(recorder.take().entries).changes(watch).slice(1);
    return changes.map(({ notBefore, at }, index) => {
      const { time } = state.log[index + 1];
      return { before: time - notBefore, after: at - time };
    });
  }

  test.for([
    ["by the API server's timestamps", WATCH],
    ['by the revision probes', { ...WATCH, isTimed: true }],
  ])('%s', async ([, watch]) => {
    const margins = (await afterStall(watch, true)).flatMap(Object.values);
    expect(margins).toHaveLength(4);
    expect(Math.min(...margins)).toBeGreaterThanOrEqual(0);
  });

  test("when the probes stall too, the API server's timestamps date them", async () => {
    const margins = (await afterStall({ ...WATCH, isTimed: true }, true, true)).flatMap(Object.values);
    expect(margins).toHaveLength(4);
    expect(margins.filter((ms) => ms < 0 || ms > 2500)).toEqual([]);
  });

  test('when only the watch stalls, the probes still time them to a second', async () => {
    const margins = (await afterStall({ ...WATCH, isTimed: true }, false)).flatMap(Object.values);
    expect(margins).toHaveLength(4);
    expect(margins.filter((ms) => ms < 0 || ms > 1100)).toEqual([]);
  });
});
