import { expect, test } from 'vitest';
import { cautions } from '../../infra/deployable.ts';
import { configSchema } from '../../lib/config/config.ts';
import { ALLOWANCES } from '../../lib/engine/trial/allowances.ts';
import { categoryOf } from '../../lib/engine/trial/scenario-kinds.ts';
import { accessFor } from '../../lib/rbac/grants.ts';
import { select } from '../../lib/run/plan/select.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { cli, scratchFolder } from '../support/cli.ts';
import { scripted } from '../support/scripted.ts';

const configWith = (keys, more = {}) =>
  configSchema.parse({ ...more, clusters: [{ name: 'staging', nodes: 'pool=canary', ...keys }] });
const disruptions = (scenarios) =>
  scenarios.filter((each) => categoryOf(each) === 'disruptive').map(({ name }) => name);

function scheduled(keys, catalogue = builtInScenarios) {
  const context = { catalogue, config: configWith(keys), origin: 'aws' };
  const [{ scenarios }] = select(context, { scheduledTime: '2026-03-08T04:00:00Z' }).clusters;
  return catalogue.filter(({ name }) => scenarios.includes(name));
}

test.for([
  [['restart', 'privileged'], ['kubelet-restart']],
  [['privileged', 'upgrade', 'kubelet-api'], []],
  [ALLOWANCES, ['kubelet-restart', 'node-drain', 'node-lease-deletion']],
])('the allowances %j switch on %j, and rbac and doctor cover the same', ([allow, expected]) => {
  expect(disruptions(scheduled({ allow }))).toEqual(expected);
  expect(disruptions(accessFor(builtInScenarios, configWith({ allow }).clusters[0]).scenarios)).toEqual(expected);
});

test('the others run when the configuration names them', () => {
  const scenarios = ['nfs-cleanup-active', 'k3k-restart'];
  expect(disruptions(scheduled({ allow: ALLOWANCES, scenarios }))).toEqual(scenarios);
});

test("the user's own run when they are allowed", () => {
  const catalogue = [...builtInScenarios, scripted('mine', { needs: { allow: ['privileged'] } })];
  expect(disruptions(scheduled({ allow: ['privileged'] }, catalogue))).toEqual(['mine']);
  expect(disruptions(scheduled({}, catalogue))).toEqual([]);
});

test('a deployment warns of a cadence for a scenario that the schedule never runs', () => {
  const cadence = { 'nfs-cleanup-active': 'sun', 'eviction-budget': 'mon' };
  const said = (keys) => cautions(configWith({ allow: ['privileged'], ...keys }, { cadence }), 0).join();
  expect(said({})).toContain('never runs them: nfs-cleanup-active.');
  expect(said({ scenarios: Object.keys(cadence) })).not.toContain('never runs');
});

test('list says what runs only when named', async () => {
  const cwd = scratchFolder();
  const { stdout } = await cli(['list'], { cwd });
  expect(stdout).toMatch(/^k3k-restart .*runs only when named$/m);
  expect(stdout).toMatch(/^node-drain .*--allow drain$/m);
});
