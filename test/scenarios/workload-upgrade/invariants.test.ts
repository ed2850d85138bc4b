import { describe, expect, test } from 'vitest';
import { ALL_NODES } from '../../../lib/engine/judging/node-record.ts';
import { OUR_PODS } from '../../../lib/engine/judging/pods.ts';
import { OUR_DEPLOYMENTS } from '../../../lib/kit/pods/record.ts';
import { upgradeCanary } from '../../../lib/scenarios/workload-upgrade/canary/scenario.ts';
import { OUR_JOBS, OUR_STATEFUL_SETS, REPLICA_WATCHES } from '../../../lib/scenarios/workload-upgrade/record.ts';
import { workloadUpgrade } from '../../../lib/scenarios/workload-upgrade/scenario.ts';
import { controller, podOf } from '../../support/controllers.ts';
import { added, deleted, judge, listed, mark, pod, synced } from '../../support/timelines.ts';

const object = (kind, uid = kind, more = {}) => ({
  kind,
  metadata: { namespace: 'ns', name: 'one-off', uid },
  ...more,
});
const node = (status) => ({
  kind: 'Node',
  metadata: { name: 'node-1', uid: 'n' },
  status: { conditions: [{ type: 'Ready', status }] },
});

function jobPod(job, exitCode) {
  const { metadata, ...rest } = pod(`${job}-x`, { ready: false });
  const ownerReferences = [{ kind: 'Job', name: job, controller: true }];
  const state = exitCode === undefined ? {} : { terminated: { exitCode } };
  return {
    ...rest,
    metadata: { ...metadata, creationTimestamp: 't5', ownerReferences },
    status: { containerStatuses: [{ state }] },
  };
}

const BEFORE = {
  set: controller('StatefulSet'),
  setPod: podOf('StatefulSet', 'a'),
  deployment: controller('Deployment', { name: 'web' }),
  webPod: podOf('Deployment', 'a', { owner: 'web' }),
  job: object('Job', 'Job', { status: { succeeded: 1, completionTime: 't1' } }),
  configMap: object('ConfigMap'),
  secret: object('Secret'),
};
const WATCHES = { Pod: OUR_PODS, StatefulSet: OUR_STATEFUL_SETS, Deployment: OUR_DEPLOYMENTS, Job: OUR_JOBS };
const recorded = (objects, entry, at) =>
  objects.flatMap((each) => (WATCHES[each.kind] ? entry(at, each, WATCHES[each.kind]) : []));

describe.each([workloadUpgrade, upgradeCanary])('$name', (scenario) => {
  function outcome({ altered = [], reader = jobPod('reader', 0), nodeReady = 'True', ...changed } = {}, more = {}) {
    const [before, after] = [BEFORE, { ...BEFORE, ...changed }].map((each) => Object.values(each).filter(Boolean));
    const entries = [
      listed(0, node(nodeReady), ALL_NODES),
      ...recorded(before, listed, 0),
      synced(0, REPLICA_WATCHES),
      mark(1, 'inventory-before', { objects: before, altered: [] }),
      ...recorded(
        before.filter((each) => !after.includes(each)),
        deleted,
        2,
      ),
      ...recorded(after, listed, 3),
      mark(10, 'reader-started', 'reader'),
      ...(reader ? [added(11, reader)] : []),
      synced(30, REPLICA_WATCHES),
      mark(30, 'readiness-due'),
      synced(50, REPLICA_WATCHES),
      mark(50, 'inventory-after', { objects: after, altered }),
    ];
    const { invariants } = judge(scenario, entries, { params: { deadline: 20 }, ...more });
    return invariants.flatMap(({ id, verdict, message }) => (verdict === 'held' ? [] : `${id} ${verdict}: ${message}`));
  }
  const unready = podOf('StatefulSet', 'a', { ready: false });

  test('holds when nothing changed, or a drain moved a pod', () => {
    expect(outcome()).toEqual([]);
    expect(outcome({ setPod: podOf('StatefulSet', 'a', { uid: 'moved', node: 'node-2' }) })).toEqual([]);
  });

  test.for([
    [/^no-unasked-rollout violated: StatefulSet ns\/app/, { setPod: podOf('StatefulSet', 'b') }],
    [/^no-unasked-rollout violated: Deployment ns\/web/, { webPod: podOf('Deployment', 'b', { owner: 'web' }) }],
    [/^objects-kept violated: Secret .* is gone/, { secret: undefined }],
    [/^objects-kept violated: ConfigMap .* was deleted and recreated/, { configMap: object('ConfigMap', 'another') }],
    [/^objects-kept violated: Secret x has other content/, { altered: ['Secret x'] }],
    [/^job-not-rerun violated: .* ran again, as pod ns\/one-off-x/, { again: jobPod('one-off', 0) }],
    [
      /^job-not-rerun violated: .* now has 0 succeeded, 1 active/,
      { job: object('Job', 'Job', { status: { active: 1 } }) },
    ],
    [/^mounts-read-right violated: .* mounted ConfigMap/, { reader: jobPod('reader', 3) }],
    [/^mounts-read-right violated: .* mounted Secret/, { reader: jobPod('reader', 4) }],
    [/^mounts-read-right violated: .* it has no pod/, { reader: null }],
    [/^mounts-read-right unknown: .* out of service/, { reader: jobPod('reader'), nodeReady: 'False' }],
    [/^ready-afterwards violated: StatefulSet .* Running but not Ready/, { setPod: unready }],
    [/^ready-afterwards unknown: .* out of service/, { setPod: unready, nodeReady: 'False' }],
    [/^ready-afterwards unknown: .* to zero/, { set: controller('StatefulSet', { replicas: 0 }), setPod: undefined }],
  ])('%s', ([expected, changed]) => expect(outcome(changed)).toEqual([expect.stringMatching(expected)]));

  test('blames nothing on the upgrade when the namespace was deleted during the run', () => {
    const lines = outcome({ job: undefined }, { after: { namespaceLost: true, nodes: {} } });
    expect(lines).toEqual(Array(2).fill(expect.stringMatching(/unknown: the run's namespace was deleted/)));
  });
});
