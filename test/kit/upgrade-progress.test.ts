import { describe, expect, test } from 'vitest';
import { advance, upgradeStatus } from '../../lib/kit/upgrade/progress.ts';
import { versionChanges, versionsOf } from '../../lib/kubernetes/objects/versions.ts';
import { node } from '../support/nodes.ts';

const pool = (name) => ({ 'eks.amazonaws.com/nodegroup': name });
const newImage = { info: { osImage: 'Linux 2' } };
const [a, b] = [node('a'), node('b')];
const before = versionsOf('v1', [a, b]);
const IMAGE = 'OS image Linux 1 (6.1) -> Linux 2 (6.1)';

test.for([
  ['a new server', 'v2', [a, b], ['server v1 -> v2']],
  ['a rollback', 'v0', [a, b], ['server v1 -> v0']],
  [
    'a kubelet upgraded in place',
    'v1',
    [a, node('b', { info: { kubeletVersion: 'v2' } })],
    ['kubelet v1 -> v2 on 1 node'],
  ],
  ['a node replaced with a new image', 'v1', [a, node('c', newImage)], [`${IMAGE} on 1 node`]],
  ['a pool replaced by another', 'v1', [node('c', { ...newImage, labels: pool('green') })], [`${IMAGE} on 2 nodes`]],
  ['a node replaced with its like', 'v1', [a, node('c')], []],
  ['a newer node beside the old ones', 'v1', [a, b, node('c', newImage)], []],
  ['one pool shrinking while another grows', 'v1', [a, node('c', { ...newImage, labels: pool('gpu') })], []],
  ['a node that has not reported yet', 'v1', [a, { ...node('c'), status: {} }], []],
])('what %s changes', ([, server, nodes, changes]) => {
  expect(versionChanges(before, versionsOf(server, nodes))).toEqual(changes);
});

describe('the end of an upgrade', () => {
  const wait = { before, startedAt: 0, timeout: 100, hold: 10 };
  const running = (server, nodes = [a, b]) => ({ versions: versionsOf(server, nodes) });
  const [old, upgraded] = [running('v1'), running('v2')];
  const outage = { error: 'no answer' };
  const draining = running('v2', [a, node('b', { spec: { unschedulable: true } })]);
  const update = (state, why?) => ({ updates: [{ id: 'u', of: 'node group w', state, why }] });
  const hook = (state, mayOnlyStart = false) => ({ hook: { state, mayOnlyStart, why: 'exit 7' } });

  /** Samples the latest of the given states once a tick. Progress goes through JSON, as it does between invocations. */
  function follow(states, more = {}) {
    let progress = { changes: [], furthest: [], pastUpdates: [], failures: [] };
    let state = {};
    for (let at = 0; at < 1000; at++) {
      state = states[at] ?? state;
      const updates = (state.updates ?? []).filter(({ id }) => !progress.pastUpdates.includes(id));
      const sample = { ...state, at, updates };
      progress = JSON.parse(JSON.stringify(advance(progress, sample, wait)));
      const { state: status, changes, why } = upgradeStatus(progress, sample, { ...wait, ...more });
      if (status !== 'waiting') return [at, changes?.join() ?? why];
    }
    return [];
  }

  test('where a command suffices, it comes one hold after that succeeds, with no version changed', () => {
    const ending = (...how) =>
      follow({ 0: { ...old, ...hook('running') }, 95: { ...old, ...hook(...how) } }, { commandSuffices: true });
    expect(ending('succeeded')).toEqual([105, '']);
    expect(ending('failed')).toEqual([95, 'exit 7']);
    expect(ending('succeeded', true)).toEqual([100, expect.stringContaining('no upgrade happened')]);
  });

  const SERVER = 'server v1 -> v2';
  test.for([
    ['comes one hold after the last change', { 0: old, 5: upgraded }, 15, SERVER],
    ['waits out an outage', { 0: old, 5: upgraded, 8: outage, 50: upgraded }, 60, SERVER],
    ['waits for a drain', { 0: old, 5: draining, 50: upgraded }, 60, SERVER],
    [
      'waits for the platform',
      { 0: { ...upgraded, ...update('running') }, 70: { ...upgraded, ...update('succeeded') } },
      80,
      SERVER,
    ],
    [
      'waits for the hook',
      { 0: { ...upgraded, ...hook('running') }, 70: { ...draining, ...hook('succeeded') } },
      80,
      SERVER,
    ],
    ['may come after the timeout if it began in time', { 0: old, 99: draining, 195: upgraded }, 205, SERVER],
    ['counts a rollback to where it began', { 0: old, 5: upgraded, 9: old }, 19, `${SERVER}, and back`],
    [
      'is awaited after a function that only starts it',
      { 0: { ...old, ...hook('succeeded', true) }, 50: upgraded },
      60,
      SERVER,
    ],
    ['is told by its effect when the answer is lost', { 0: { ...upgraded, ...hook('unanswered') } }, 10, SERVER],
    ['never comes without a change', { 0: old }, 100, 'no upgrade happened in 100 ms: no server version'],
    ['is not an outage alone', { 0: old, 5: outage, 20: old }, 100, 'no upgrade happened'],
    ['is not an update that changed nothing', { 0: { ...old, ...update('succeeded') } }, 100, 'no upgrade happened'],
    [
      'is not a hook that changed nothing',
      { 0: { ...old, ...hook('succeeded') } },
      10,
      'the upgrade hook succeeded, but',
    ],
    ['is not a failed hook', { 0: { ...upgraded, ...hook('failed') } }, 0, 'exit 7'],
    [
      'is not a failed update',
      { 0: { ...upgraded, ...update('failed', 'stuck') } },
      0,
      'update u of node group w failed: stuck',
    ],
    [
      'is not a server that never returns',
      { 0: old, 5: upgraded, 8: outage },
      105,
      'had not settled after 100 ms: no answer',
    ],
    ['is not a node left cordoned', { 0: draining }, 100, 'b stayed cordoned or not Ready'],
  ])('%s', ([, states, at, words]) => {
    expect(follow(states)).toEqual([at, expect.stringContaining(words)]);
  });
});
