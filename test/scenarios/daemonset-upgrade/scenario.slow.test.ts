import { beforeAll, describe, expect, test } from 'vitest';
import { daemonsetUpgrade } from '../../../lib/scenarios/daemonset-upgrade/scenario.ts';
import { runLocally } from '../../../lib/workflow/run-locally.ts';
import { labCloud } from '../../support/cloud.ts';
import { apply, kubectl, useLab } from '../../support/lab.ts';
import { dependenciesFor, invariant, runTrial, verdicts } from '../../support/trials.ts';

const [OLD, NEW] = ['1.33.4', '1.34.3'];
const cluster = { allow: ['upgrade'] };
const OURS = ['--all-namespaces', '--selector=seatrial.dev/role=serve-hostname'];

// Each test leaves the lab on the versions that the next one starts from.
describe('one lab, from 1.33.4 on', { shuffle: false }, () => {
  const lab = useLab({ nodes: 2, version: OLD });
  beforeAll(() => lab().prefetch(NEW));
  const ourPods = async () => JSON.parse(await kubectl(lab(), 'get', 'pods', ...OURS, '-o', 'json')).items;

  test('a hook is not run without its allowance', async () => {
    const cloud = labCloud(lab(), {}, { upgradeTo: NEW });
    const { result } = await runTrial(daemonsetUpgrade, { on: lab(), dependencies: { providers: cloud.providers } });
    expect(result).toMatchObject({ verdict: 'skipped', reason: 'its upgrade hook needs --allow upgrade' });
    expect(cloud.calls).toEqual([]);
  });

  test('with no upgrade it is inconclusive, and a node with no room is named', async () => {
    const { allocatable } = JSON.parse(await kubectl(lab(), 'get', 'node', 'node-2', '-o', 'json')).status;
    const main = { name: 'main', image: lab().image, command: ['sleep', '3600'] };
    const containers = [{ ...main, resources: { requests: { cpu: allocatable.cpu } } }];
    const spec = { nodeName: 'node-2', terminationGracePeriodSeconds: 1, containers };
    await apply(lab(), { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'hog' }, spec });
    const { result } = await runTrial(daemonsetUpgrade, {
      on: lab(),
      cluster: { ...cluster, hooks: { upgrade: 'true' } },
      params: { hold: '1s' },
    });
    await kubectl(lab(), 'delete', 'pod', 'hog');
    expect(result).toMatchObject({ verdict: 'inconclusive', cleanup: 'complete' });
    expect(result.reason).toMatch(/^no upgrade happened: the upgrade hook succeeded/);
    expect(invariant(result, 'one-pod-per-node-before')?.verdict).toBe('held');
    expect(result.notes).toEqual(['No room for the pod before the upgrade on node-2']);
  });

  test('two observers share one real upgrade to 1.34.3, which outlives many invocations, and both pass', async () => {
    await kubectl(lab(), 'taint', 'node', 'node-2', 'dedicated=x:NoExecute');
    const seen = { served: [], lock: '' };
    const cloud = labCloud(lab(), {
      async upgrade() {
        const pods = await ourPods();
        for (const { metadata, status } of pods) {
          const { stdout } = await lab().exec(['busybox', 'wget', '-Y', 'off', '-qO-', `http://${status.podIP}:9376/`]);
          seen.served.push(stdout.trim() === metadata.name);
        }
        seen.lock = await kubectl(lab(), 'get', 'lease', '-n', 'seatrial-system', '-o', 'jsonpath={..holderIdentity}');
        await lab().upgrade(NEW);
      },
    });
    const catalogue = [daemonsetUpgrade, { ...daemonsetUpgrade, name: 'second-observer' }];
    const { dependencies, close } = dependenciesFor(catalogue, {
      on: lab(),
      cluster,
      dependencies: { providers: cloud.providers, sliceMs: 2000 },
    });
    const scenarios = catalogue.map(({ name }) => name);
    const params = Object.fromEntries(scenarios.map((name) => [name, { hold: '2s' }]));
    const { result } = await runLocally(dependencies, { scenarios, params }).finally(close);

    const note = `The upgrade: server v${OLD} -> v${NEW}; kubelet v${OLD} -> v${NEW} on 2 nodes`;
    const passed = { verdict: 'passed', reason: '', cleanup: 'complete', notes: [note] };
    expect(result.results).toMatchObject([passed, passed]);
    expect(cloud.calls).toEqual(['upgrade']);
    expect(seen).toEqual({ served: [true, true, true, true], lock: expect.stringMatching(/^seatrial-/) });
    const arrivals = await dependencies.store.list(`runs/${result.runId}/clusters/lab/barriers/`);
    expect(arrivals.map((key) => key.split('/barriers/')[1])).toEqual([
      'upgrade/daemonset-upgrade.json',
      'upgrade/second-observer.json',
    ]);
  });

  test("someone else's rollback, with an API outage, is seen to begin and settle", async () => {
    let rollback: Promise<void> | undefined;
    const messages: string[] = [];
    const progress = ({ message = '' }) => {
      messages.push(message);
      if (message.startsWith('ready for the upgrade')) {
        rollback ??= lab()
          .restartApiServer()
          .then(() => lab().upgradeNode('node-1', OLD));
      }
    };
    const { result } = await runTrial(daemonsetUpgrade, {
      on: lab(),
      params: { hold: '3s' },
      dependencies: { progress, sliceMs: 2000 },
    });
    await rollback;
    expect(result).toMatchObject({ verdict: 'passed', notes: [`The upgrade: kubelet v${NEW} -> v${OLD} on 1 node`] });
    expect(messages).toContain('the upgrade has begun');
  });

  test('a pod that is killed for good fails', async () => {
    const cloud = labCloud(lab(), {
      async upgrade() {
        await lab().restartControllerManager(['--controllers=*,-daemonset']);
        await lab().upgradeNode('node-1', NEW);
        const { metadata } = (await ourPods()).find(({ spec }) => spec.nodeName === 'node-2');
        await kubectl(lab(), 'delete', 'pod', '-n', metadata.namespace, metadata.name);
      },
    });
    const { result } = await runTrial(daemonsetUpgrade, {
      on: lab(),
      cluster,
      params: { hold: '2s', deadline: '2s', grace: '1s' },
      dependencies: { providers: cloud.providers },
    });
    expect(result).toMatchObject({ verdict: 'failed', cleanup: 'complete' });
    expect(verdicts(result)).toEqual({
      'one-pod-per-node-before': 'held',
      'pods-not-replaced': 'violated',
      'nodes-stay-covered': 'violated',
      'one-pod-per-node-after': 'violated',
    });
    expect(invariant(result, 'one-pod-per-node-after')?.message).toContain('node node-2 had no pod');
  });
});
