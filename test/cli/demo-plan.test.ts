import { expect, test } from 'vitest';
import { demoCatalogue, demoParams, demoVersions, findingsOf, whatRanWhere } from '../../lib/cli/commands/demo/plan.ts';
import { checkPreconditions } from '../../lib/engine/trial/needs.ts';
import { duration, text } from '../../lib/engine/trial/params.ts';
import { daemonsetUpgrade } from '../../lib/scenarios/daemonset-upgrade/scenario.ts';
import { evictionBudget } from '../../lib/scenarios/eviction-budget/scenario.ts';
import { workloadGuard } from '../../lib/scenarios/workload-guard/scenario.ts';
import { upgradeCanary as canary } from '../../lib/scenarios/workload-upgrade/canary/scenario.ts';

const both = [evictionBudget, daemonsetUpgrade];

test.for([
  [[evictionBudget], {}, { boot: '1.34.3' }],
  [[evictionBudget], { kubernetes: 'v1.33.4' }, { boot: '1.33.4' }],
  [both, {}, { boot: '1.33.4', upgradeTo: '1.34.3' }],
  [both, { kubernetes: '1.34.0' }, { boot: '1.34.0', upgradeTo: '1.34.3' }],
  [both, { kubernetes: '1.34.3' }, { boot: '1.34.3' }],
  [both, { kubernetes: '1.25.3' }, { boot: '1.25.3' }],
  [both, { upgradeTo: '1.34.0' }, { boot: '1.33.4', upgradeTo: '1.34.0' }],
])('the lab boots what was asked for, and is upgraded only for an observer (%#)', ([chosen, options, versions]) => {
  expect(demoVersions(chosen, options)).toEqual(versions);
});

test('an upgrade that cannot be made, or that nothing would watch, is bad usage', () => {
  expect(() => demoVersions(both, { kubernetes: '1.25.3', upgradeTo: '1.34.3' })).toThrow('at most one minor back');
  expect(() => demoVersions([evictionBudget], { upgradeTo: '1.34.3' })).toThrow('needs an upgrade scenario');
});

test('the user is told that the other scenarios ran before the upgrade', () => {
  expect(whatRanWhere(both, demoVersions(both, {}))).toMatch(
    /^Kubernetes 1.33.4, then the upgrade from 1.33.4 to 1.34.3 for daemonset-upgrade/,
  );
});

test("long holds are shortened to outlast one Lease renewal, and the NFS server is the lab's", () => {
  const nfs = { name: 'nfs', params: { hold: duration('5s', ''), serverImage: text('elsewhere', '') } };
  expect(demoParams([daemonsetUpgrade, nfs], 'lab-nfs')).toEqual({
    'daemonset-upgrade': { hold: '12s' },
    nfs: { serverImage: 'lab-nfs' },
  });
});

test('the canary gets an upgrade of its own, and the guard gets workloads', () => {
  expect(demoVersions([canary], {})).toEqual({ boot: '1.33.4', upgradeTo: '1.34.3' });
  expect(() => demoVersions([canary], { kubernetes: '1.34.3' })).toThrow('cannot be upgraded');
  expect(() => demoVersions([canary, daemonsetUpgrade], {})).toThrow('name it alone');
  expect(demoParams([{ ...workloadGuard, params: {} }], '')).toEqual({ 'workload-guard': { namespaces: 'shop' } });
});

test('a failure is called a finding only when known issues account for all of it', () => {
  const known = { verdict: 'violated', knownIssue: { reason: 'upstream' } };
  const results = [
    { scenario: 'old', invariants: [known, known] },
    { scenario: 'new', invariants: [known, { verdict: 'violated' }] },
    { scenario: 'fine', invariants: [{ verdict: 'held' }] },
  ];
  expect(findingsOf({ results })).toEqual([expect.stringMatching(/^Finding: old caught .*: upstream\. As a known/)]);
});

test('with no upgrade to come, its observers are skipped, but not the guard of the disruptions', async () => {
  const [observer, guard] = demoCatalogue([daemonsetUpgrade, workloadGuard], { boot: '1.34.3' });
  await expect(checkPreconditions(observer, {}, {})).rejects.toThrow('it needs a version to upgrade 1.34.3 to');
  expect(guard).toBe(workloadGuard);
});
