import { describe, expect, test } from 'vitest';
import { providerRights } from '../../../infra/stack/provider-rights.ts';
import { BUILT_IN_ISSUES, knownIssuesOf } from '../../../lib/config/built-in-issues.ts';
import { configSchema } from '../../../lib/config/config.ts';
import { knownIssueSchema } from '../../../lib/config/schemas/known-issues.ts';
import { KUBELET_STARTS } from '../../../lib/kit/kubelet/record.ts';
import { restartStep } from '../../../lib/kit/kubelet/restart-steps.ts';
import { kubeletIn } from '../../../lib/kit/kubelet/signal.ts';
import { ROLE_LABEL } from '../../../lib/kubernetes/objects/ownership.ts';
import { accessFor } from '../../../lib/rbac/grants.ts';
import { markKnownIssues } from '../../../lib/results/history/known-issues.ts';
import { standingOf } from '../../../lib/run/conclude/results.ts';
import { functionFor } from '../../../lib/run/function-names.ts';
import { kubeletRestart } from '../../../lib/scenarios/kubelet-restart/scenario.ts';
import { added, deleted, gap, judge, listed, mark, modified, pod, synced, target } from '../../support/timelines.ts';

const node = ({ uid = 'node', ready = 'True', since = 't0', kubeletVersion = 'v1.34.3', taints = [] } = {}) => ({
  metadata: { name: 'node-1', uid },
  spec: { taints },
  status: { conditions: [{ type: 'Ready', status: ready, lastTransitionTime: since }], nodeInfo: { kubeletVersion } },
});
const start = (at, uid) => added(at, { metadata: { name: uid, uid } }, KUBELET_STARTS);
const sick = (more = {}) => pod('sick', { ready: false, ...more });
const plain = (more = {}) => pod('plain', { labels: { [ROLE_LABEL]: 'plain' }, ...more });
const newPod = (more = {}) => pod('new', { labels: { [ROLE_LABEL]: 'new' }, ...more });
const WAITING = { ready: false, phase: 'Pending' };

/** A restart at 1 s, a new kubelet at 3 s, a new pod at 4 s, the hold over at 30 s and the timeline closed at 200 s. */
function judged(happenings = [], { after = node(), isBack = true, arrival = [added(5000, newPod())] } = {}) {
  const entries = [
    ...[added(0, pod('well')), added(0, plain()), added(0, sick()), start(0, 'old'), synced(0)],
    mark(500, 'restarted-node', { name: 'node-1', uid: 'node' }),
    mark(500, 'ready-pods', [target('well'), target('plain')]),
    mark(500, 'unready-pods', [target('sick')]),
    mark(900, 'earlier-starts', ['old']),
    mark([1000, 1100], 'restart-kubelet'),
    mark(3001, 'kubelet-back', isBack),
    ...(isBack ? [start(3000, 'new'), mark(4000, 'create-new-pod'), ...arrival, mark(30_000, 'restart-held')] : []),
    ...happenings,
    synced(200_000),
  ];
  const snapshots = { before: { nodes: { 'node-1': node() } }, after: { nodes: { 'node-1': after } } };
  return judge(
    kubeletRestart,
    entries.toSorted((a, b) => a.at - b.at),
    snapshots,
  );
}

const violations = ({ invariants }) => invariants.filter(({ verdict }) => verdict === 'violated').map(({ id }) => id);
const BLINK = [modified(3400, pod('well', { ready: false })), modified(3415, pod('well'))];
const FLASH = [modified(3400, sick({ ready: true })), modified(6400, sick())];

describe('the invariants', () => {
  test('all hold when only the kubelet is new', () => {
    expect(judged()).toMatchObject({ verdict: 'passed', timings: { 'kubelet-returns': 2000, 'new-pod-starts': 1000 } });
  });

  test.for([
    [['pods-stay-ready'], BLINK, 'pod ns/well on node-1 was not Ready for 15 ms, 2.4 s after the restart'],
    [['unready-pods-stay-unready'], FLASH, 'pod ns/sick on node-1 was Ready for 3 s'],
    [['pods-keep-containers'], [modified(3400, sick({ restarts: 1 }))], 'had a container restarted'],
    [['pods-keep-containers', 'readiness-settles'], [deleted(3400, pod('well'))], 'was deleted'],
    [['pods-stay-ready', 'readiness-settles'], [BLINK[0]], 'became not Ready and stayed so'],
    [['unready-pods-stay-unready', 'readiness-settles'], [FLASH[0]], 'became Ready and stayed so'],
    [
      ['pods-stay-ready'],
      [gap([2000, 9000]), listed([2000, 9000], pod('well', { readySince: 't1' }))],
      'was not Ready for a time, at most 8 s after',
    ],
  ])('%j: violated (%#)', ([ids, happenings, message]) => {
    const outcome = judged(happenings);
    expect(violations(outcome)).toEqual(ids);
    expect(outcome.reason).toContain(message);
  });

  test('a node that the restart made not Ready for a time is no excuse for its pods', () => {
    expect(violations(judged(BLINK, { after: node({ since: 't1' }) }))).toEqual(['pods-stay-ready']);
  });

  test('a new pod that the kubelet does not start is a violation, and one that is not scheduled is not', () => {
    const stuck = judged([], { arrival: [added(4100, newPod(WAITING))] });
    expect(stuck.reason).toMatch(/^new-pod-starts: pod ns\/new on node-1 was Pending after/);
    expect(judged([], { arrival: [added(4100, newPod({ ...WAITING, node: '' }))] }).verdict).toBe('inconclusive');
  });

  test.for([
    [false, 'the kubelet of node-1 did not come back within 2 min of its restart, and its node is not Ready'],
    [true, 'the kubelet of node-1 started again, but its node is not Ready'],
  ])('a kubelet that is gone is named, and its pods are not blamed (%#)', ([isBack, message]) => {
    const outcome = judged([BLINK[0]], { isBack, after: node({ ready: 'Unknown' }) });
    expect([violations(outcome), outcome.of('kubelet-returns').message]).toEqual([['kubelet-returns'], message]);
  });

  test('with no new start, nothing holds: an earlier one proves no restart', () => {
    const { reason, invariants } = judged([], { isBack: false });
    expect(reason).toContain('the kubelet of node-1 was not seen to start');
    expect(new Set(invariants.map(({ verdict }) => verdict))).toEqual(new Set(['unknown']));
  });

  test.for([
    [null],
    [node({ uid: 'other' })],
    [node({ ready: 'Unknown', taints: [{ key: 'ToBeDeletedByClusterAutoscaler' }] })],
  ])('a node that someone else removed is inconclusive (%#)', ([after]) => {
    expect(judged(BLINK, { after }).reason).toBe(
      'kubelet-returns: node node-1 is gone or being removed, but not by Seatrial',
    );
  });
});

describe('the built-in known issue', () => {
  function marked(kubeletVersion, { happenings = [...BLINK, ...FLASH], config = {} } = {}) {
    const issues = knownIssuesOf(configSchema.parse({ clusters: [{ name: 'lab' }], ...config }));
    const outcome = judged(happenings, { after: node({ kubeletVersion }) });
    const fingerprint = { server: { version: 'v1.35.2' } };
    const result = markKnownIssues({ ...outcome, scenario: 'kubelet-restart', fingerprint }, issues, 0);
    return { ...result, ...standingOf([result], { named: true }) };
  }

  test.for([
    ['v1.34.3', 'fine'],
    ['v1.34.2-eks-ecaa3a6', 'fine'],
    ['v1.31.4+k3s1', 'fine'],
    ['v1.35.0-eks-ac2d5a0', 'violated'],
    ['v1.35.1+k3s1', 'violated'],
    ['', 'violated'],
  ])('goes by the kubelet, not the server, and leaves the verdict: %s is %s', ([version, standing]) => {
    expect(marked(version)).toMatchObject({ verdict: 'failed', standing });
  });

  test('does not cover a pod that never becomes Ready again', () => {
    expect(marked('v1.34.3', { happenings: [BLINK[0]] }).cause).toContain('readiness-settles');
  });

  test('does not cover the pod that has no probe', () => {
    const happenings = [...BLINK, modified(3400, plain({ ready: false })), modified(3415, plain())];
    const result = marked('v1.34.3', { happenings });
    expect(result).toMatchObject({ standing: 'violated', cause: expect.stringContaining('unprobed-pods-stay-ready') });
    expect(JSON.stringify(result.invariants.filter(({ knownIssue }) => knownIssue))).not.toContain('ns/plain');
  });

  test('can be turned off, and gives way to a configured one', () => {
    expect(marked('v1.34.3', { config: { builtInKnownIssues: false } }).standing).toBe('violated');
    const knownIssues = [{ scenario: 'kubelet-restart', invariant: 'pods-stay-ready', reason: 'ours' }];
    const reasons = marked('v1.34.3', { config: { knownIssues } }).invariants.flatMap((each) => each.knownIssue ?? []);
    expect(reasons).toEqual([{ reason: 'ours' }, { reason: expect.stringContaining('kubernetes#100277') }]);
  });

  test('is one that a user could have written', () => {
    for (const issue of BUILT_IN_ISSUES) expect(knownIssueSchema.parse(issue)).toEqual(issue);
  });
});

describe('finding the kubelet', () => {
  const among = (...lines) => kubeletIn([...lines.map((line) => `kubelet ${line}`), 'end', ''].join('\n'), 'node-1');

  test("another cluster's kubelet in a container, and the kubelet's own child, are passed over", () => {
    expect(among('7 3 90 other ', '20 1 55 own Restart=on-failure', '31 20 99 own ')).toEqual({
      pid: '20',
      started: '55',
    });
  });

  test.for([
    [[], 'no process on node-1 is named kubelet'],
    [['7 3 90 other '], "no process named kubelet on node-1 keeps that node's pods"],
    [['7 1 90 own ', '8 1 91 own '], 'several processes on node-1 could be its kubelet (7, 8)'],
    [['7 1 90 own Restart=no'], 'systemd would not start the kubelet of node-1 again (Restart=no)'],
  ])('%j is refused, with the remedy', ([lines, why]) => {
    expect(() => among(...lines)).toThrow(`${why}, so nothing was signalled: give --hook restart-kubelet=COMMAND`);
  });

  test('a list that was cut short is not taken for a complete one', () => {
    expect(() => kubeletIn('kubelet 7 1 90 own \n', 'node-1')).toThrow('not understood');
  });

  test('k3s is refused before any pod is made', async () => {
    const run = {
      remember: async ({ name }, choose) => ({ value: name === 'chosen-nodes' ? ['node-1'] : await choose() }),
      cluster: { get: async () => node({ kubeletVersion: 'v1.31.4+k3s1' }) },
      providers: { hook: () => undefined },
    };
    await expect(kubeletRestart.steps({})[0].act(run)).rejects.toMatchObject({
      name: 'Unfit',
      message: expect.stringMatching(/^node-1 runs k3s.*--hook restart-kubelet/),
    });
  });
});

describe('what it needs', () => {
  test('on AWS, the function that runs the restart may invoke the hook', () => {
    const { allowance } = kubeletRestart.steps({}).find(({ role }) => role === 'disrupt');
    const rights = providerRights({ allow: ['restart'], hooks: { 'restart-kubelet': { function: 'arn' } } });
    expect(rights[functionFor(allowance)]).toEqual([
      { Effect: 'Allow', Action: ['lambda:InvokeFunction'], Resource: ['arn'] },
    ]);
  });

  test.for([
    [undefined, 'it needs --nodes'],
    ['pool=canary', 'add privileged to --allow, or give --hook restart-kubelet=COMMAND'],
  ])('with nodes %s and neither a hook nor privilege, it says what is missing', async ([nodes, message]) => {
    const run = { nodes, allows: (allowance) => allowance === 'restart', providers: { hook: () => undefined } };
    await expect(restartStep(0).precondition(run)).rejects.toThrow(message);
  });

  test.for([
    [['restart'], { 'restart-kubelet': 'true' }, ['restricted']],
    [['restart', 'privileged'], { 'restart-kubelet': 'true' }, ['restricted']],
    [['restart', 'privileged'], {}, ['restricted', 'privileged']],
  ])('with %j and the hooks %j, the identity may make %j namespaces', ([allow, hooks, levels]) => {
    const [cluster] = configSchema.parse({ clusters: [{ name: 'lab', allow, hooks, nodes: 'a=b' }] }).clusters;
    const { podSecurity, grants } = accessFor([kubeletRestart], cluster);
    expect(podSecurity).toEqual(levels);
    expect(grants.filter(({ resource, where }) => resource === 'events' && where === 'cluster')).toEqual([]);
  });
});
