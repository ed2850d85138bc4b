import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Trouble } from '../../lib/base/errors.ts';
import { renewHeartbeat } from '../../lib/engine/coordination/leases.ts';
import { disrupt, restore } from '../../lib/engine/trial/step.ts';
import { doOnce, hookInputOf } from '../../lib/kit/hooks/actions.ts';
import { chooseNodes } from '../../lib/kit/pods/placement.ts';
import { cordon } from '../../lib/kubernetes/client/cordons.ts';
import { NODES } from '../../lib/kubernetes/objects/kinds.ts';
import { targetOf } from '../../lib/kubernetes/objects/target.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { nodeDrain } from '../../lib/scenarios/node-drain/scenario.ts';
import { sweep } from '../../lib/sweep/tasks.ts';
import { scratchFolder } from '../support/cli.ts';
import { confinedAccount, connectTo } from '../support/confined.ts';
import { kubectl, useLab } from '../support/lab.ts';
import { memoryStore } from '../support/memory-store.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { dependenciesFor, runTrial } from '../support/trials.ts';

const lab = useLab({ nodes: 2 });
const home = scratchFolder(afterAll);
const cluster = { allow: ['drain'], nodes: 'kubernetes.io/hostname=node-1', healthTimeout: '0s' };
/** Seatrial acts as the identity of `seatrial rbac`, under its admission policy. */
let on;
let admin;

beforeAll(async () => {
  const kubeconfig = await confinedAccount(lab(), home, builtInScenarios, '--allow', 'drain', '--nodes', cluster.nodes);
  on = { ...lab(), kubeconfig };
  admin = await connectTo(lab().kubeconfig);
});
afterAll(() => admin?.close());

const cordonFor = async (api, namespace) => cordon(api, targetOf(await api.get(NODES, { name: 'node-1' })), namespace);
const cordoned = () => kubectl(lab(), 'get', 'nodes', '-o', 'jsonpath={.items[?(@.spec.unschedulable)].metadata.name}');

const draining = (act, undo) =>
  scenarioOf([disrupt('Disrupt', act)], { needs: { allow: ['drain'] }, undo: () => restore('Undo', undo) });

async function swept(scenario, store, options = {}) {
  const { dependencies, close } = dependenciesFor([scenario], { on, cluster, dependencies: { store } });
  onTestFinished(close);
  return (await sweep(dependencies, options)).clusters[0].runs.map(({ state }) => state);
}

test("a run that ended unrecovered is not alive, blocks disruptions whatever its undo's words, and goes once repaired", async () => {
  let isRepaired = false;
  const undo = async () => {
    if (!isRepaired) throw new Trouble("a pod's message is: the scenario's own undo failed");
  };
  const scenario = draining(async () => {}, undo);
  const { result, store, namespace } = await runTrial(scenario, { on, cluster });
  expect(result.leftovers.at(-1)).toContain(`namespace ${namespace} was kept because the cluster has not recovered`);

  expect(await swept(scenario, store)).toEqual(['stuck']);
  isRepaired = true;
  // Without the run's store, a sweep knows that the run is over, but not that the cluster has recovered.
  expect(await swept(scenario, memoryStore())).toEqual(['stuck']);
  expect((await runTrial(scenario, { on, cluster })).result.reason).toContain(`${namespace} has not been cleaned up`);

  // As an earlier release leaves it.
  await renewHeartbeat(admin, namespace);
  expect(await swept(scenario, store)).toEqual(['removed']);
});

test('an undo that breaks has not seen the cluster recover either; a namespace being deleted is not alive', async () => {
  const scenario = draining(
    async () => {},
    () => Promise.reject(new TypeError('a fault')),
  );
  const { result, namespace } = await runTrial(scenario, { on, cluster });
  expect(result.leftovers.at(-1)).toContain('was kept because the cluster has not recovered');

  const finalizers = (value) =>
    kubectl(
      lab(),
      'patch',
      'namespace',
      namespace,
      '--type=merge',
      '-p',
      JSON.stringify({ metadata: { finalizers: value } }),
    );
  await finalizers(['example.com/hold']);
  await kubectl(lab(), 'delete', 'namespace', namespace, '--wait=false');
  expect(await swept(scenario, memoryStore(), { dryRun: true })).toEqual(['dead']);
  await finalizers(null);
  expect(await swept(scenario, memoryStore(), { force: true })).not.toContain('stuck');
});

test('while a remove-node hook runs on, its node stays cordoned and a sweep restores nothing', async () => {
  const go = join(scratchFolder(), 'go');
  writeFileSync(go, '');
  const hooks = { 'remove-node': `echo started; while test -e ${go} && ! test -s ${go}; do sleep 0.1; done` };
  let undos = 0;
  const remove = async (run) => {
    await cordonFor(run.cluster, run.namespace);
    await new Promise((say) => {
      const act = () => run.providers.hook('remove-node').run({ ...hookInputOf(run), say });
      doOnce(run, { name: 'remove-node' }, act, { within: 0 }).catch(() => undefined);
    });
  };
  const scenario = draining(remove, async () => {
    if (++undos === 1) throw new Trouble('the removal is still running');
  });
  const { result, store } = await runTrial(scenario, { on, cluster: { ...cluster, hooks } });
  expect(result.leftovers.at(-1)).toMatch(
    /^the disruption lock is kept because the remove-node hook .* is still running/,
  );
  expect([await swept(scenario, store, { force: true }), undos, await cordoned()]).toEqual([
    ['hook-running'],
    1,
    'node-1',
  ]);

  writeFileSync(go, 'now');
  await expect.poll(() => swept(scenario, store, { dryRun: true }), { timeout: 30_000 }).toEqual(['dead']);
  expect([await swept(scenario, store), undos, await cordoned()]).toEqual([['removed'], 2, '']);
});

test("later runs say that a cordon is a dead run's", async () => {
  await cordonFor(admin, 'seatrial-gone');
  const explanation = 'still cordoned by a dead Seatrial run, seatrial-gone: run seatrial sweep';
  const harmless = scenarioOf([(ctx) => chooseNodes(ctx, { podsEach: 1, podsInAll: 1, nodes: 2 })], {
    kind: 'read-only',
  });
  const other = draining(
    async () => {},
    async () => {},
  );
  const outcomeOf = async (scenario, more) =>
    (await runTrial(scenario, { on, cluster: { ...cluster, ...more } })).result;

  expect((await outcomeOf(nodeDrain)).reason).toContain(`Node node-1 is ${explanation}`);
  expect((await outcomeOf(nodeDrain, { nodes: 'kubernetes.io/hostname=node-2' })).reason).toContain(explanation);
  expect((await outcomeOf(other)).reason).toContain(`node node-1 is ${explanation}`);
  expect((await outcomeOf(harmless)).notes).toEqual([`Nodes left out: node-1 (${explanation})`]);
});
