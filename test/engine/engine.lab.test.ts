import { describe, expect, test } from 'vitest';
import { Trouble } from '../../lib/base/errors.ts';
import { violated } from '../../lib/engine/judging/invariant.ts';
import { OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { arrange, disrupt, restore } from '../../lib/engine/trial/step.ts';
import { podManifest } from '../../lib/kit/pods/manifests.ts';
import { awaitPods, createPods, startPods } from '../../lib/kit/pods/steps.ts';
import { PODS, resource, SECRETS } from '../../lib/kubernetes/objects/kinds.ts';
import { markOf, watchOf } from '../../lib/timeline/entries.ts';
import { faultProxy, status } from '../support/fault-proxy.ts';
import { kubectl, useLab } from '../support/lab.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { runTrial } from '../support/trials.ts';

const lab = useLab({ nodes: 1 });

const namespaces = () => kubectl(lab(), 'get', 'namespaces', '-o', 'name');
const startOne = (run) => startPods(run, markOf('pods'), { count: 1, within: 120_000 });
const forever = (run) => run.hold({ within: 3_600_000 });
const ready = (run, count) => awaitPods(run, { pods: () => run.objects(OUR_PODS), count, within: 120_000 });

describe.concurrent('whatever goes wrong', () => {
  test('a step that throws is retried, then the rest are skipped and the run is undone and cleaned up', async () => {
    const calls = [];
    const call = (name) => async () => void calls.push(name);
    const breaks = async () => {
      calls.push('breaks');
      throw new TypeError('a bug of ours');
    };
    const scenario = scenarioOf([startOne, breaks, call('later')], { undo: () => restore('Undo', call('undo')) });
    const { result, namespace, store } = await runTrial(scenario, { on: lab() });
    expect(calls).toEqual(['breaks', 'breaks', 'breaks', 'undo']);
    expect(result).toMatchObject({
      verdict: 'inconclusive',
      reason: 'the run did not finish "Step 2": a bug of ours',
      cleanup: 'complete',
    });
    expect(await store.get(`${result.key}/evidence.json`)).toBeDefined();
    expect(await namespaces()).not.toContain(namespace);
  });

  test.for(['close', 'judge', 'evidence'])(
    'when the %s task always dies, there is still a result and a clean cluster',
    async (task) => {
      const around = (event, invoke) => (event.task === task ? Promise.reject(new Error('out of memory')) : invoke());
      const unsure = async () => Promise.reject(new Trouble('unsure'));
      const { result, namespace } = await runTrial(scenarioOf(task === 'evidence' ? [unsure] : []), {
        on: lab(),
        around,
      });
      expect(result).toMatchObject({ verdict: 'inconclusive', cleanup: 'complete' });
      expect([result.reason, ...result.notes].join()).toContain('out of memory');
      expect(await namespaces()).not.toContain(namespace);
    },
  );

  test('an interrupt ends a wait, and the undo still runs', async () => {
    const interrupt = new AbortController();
    let undone = false;
    const undo = restore('Undo', async (run) => {
      await run.hold({ within: 50 });
      undone = true;
    });
    const waits = (run) => Promise.all([forever(run), interrupt.abort()]);
    const { result } = await runTrial(scenarioOf([waits], { undo: () => undo }), {
      on: lab(),
      dependencies: { interrupt: interrupt.signal },
    });
    expect([result.reason, result.cleanup, undone]).toEqual(['the run was interrupted', 'complete', true]);
  });

  test('a step whose answer is lost is not run again, and a deed is claimed once however often its step runs', async () => {
    const claims = [];
    const claim = async (run) => {
      claims.push(await run.once('deed'));
      if (claims.length === 1) throw new Error('died after the deed');
    };
    let lost = false;
    const around = async (event, invoke) => {
      const answer = await invoke();
      if (event.step !== 'Claim' || lost) return answer;
      lost = true;
      throw new Error('the answer was lost');
    };
    const { result } = await runTrial(scenarioOf([disrupt('Claim', claim)]), { on: lab(), around });
    expect([claims, lost, result.verdict]).toEqual([[true, false], true, 'passed']);
  });

  test('what cannot be removed is named, and its finalizer is not stripped', async () => {
    const CONFIG_MAPS = resource('ConfigMap', 'configmaps');
    const holds = (run) => run.create(CONFIG_MAPS, { metadata: { name: 'held', finalizers: ['example.com/hold'] } });
    const { result, standing, namespace } = await runTrial(scenarioOf([holds]), {
      on: lab(),
      config: { cleanupTimeout: '1s' },
    });
    expect([result.verdict, result.cleanup, standing]).toEqual(['passed', 'incomplete', 'inconclusive']);
    expect(result.leftovers).toEqual([
      expect.stringContaining(`namespace ${namespace} is still being deleted after 1 s`),
    ]);
    expect(await kubectl(lab(), '-n', namespace, 'get', 'configmap', 'held', '-o', 'yaml')).toContain(
      'example.com/hold',
    );
  });

  test('an undo that fails makes the clean-up incomplete', async () => {
    const undo = restore('Undo', () =>
      Promise.reject(new Trouble('the machine did not come back', { remedy: 'Start it.' })),
    );
    const { result } = await runTrial(scenarioOf([], { undo: () => undo }), { on: lab() });
    expect(result).toMatchObject({ cleanup: 'incomplete', leftovers: ['the machine did not come back. Start it.'] });
  });

  test('a clean-up that meets an outage is tried again', async ({ onTestFinished }) => {
    let isDown = false;
    const around = (event, invoke) => {
      isDown = event.task === 'clean-up' && event.retries === 0;
      return invoke();
    };
    const { kubeconfig } = await faultProxy(lab().kubeconfig, () => (isDown ? 'cut' : undefined), onTestFinished);
    const { result } = await runTrial(scenarioOf([]), { on: { image: lab().image, kubeconfig }, around });
    expect(result).toMatchObject({ verdict: 'passed', cleanup: 'complete' });
  });

  test('an identity that may not list pods leaves no namespace', async ({ onTestFinished }) => {
    const denied = ({ path }) => (path.endsWith('/pods') ? status(403, 'Forbidden', 'cannot list pods') : undefined);
    const { kubeconfig } = await faultProxy(lab().kubeconfig, denied, onTestFinished);
    const { result } = await runTrial(scenarioOf([]), { on: { image: lab().image, kubeconfig } });
    expect(result).toMatchObject({ verdict: 'inconclusive', cleanup: 'complete' });
  });

  test('a 404 that does not name the namespace is not taken for its being gone', async ({ onTestFinished }) => {
    const strayNotFound = ({ method, path }) =>
      method === 'GET' && /^\/api\/v1\/namespaces\/seatrial-\w+$/.test(path)
        ? status(404, 'NotFound', 'no such route')
        : undefined;
    const { kubeconfig } = await faultProxy(lab().kubeconfig, strayNotFound, onTestFinished);
    const { result } = await runTrial(scenarioOf([]), { on: { image: lab().image, kubeconfig } });
    expect(result.cleanup).toBe('incomplete');
  });
});

describe.concurrent('what a run makes and keeps', () => {
  test('pods that must go in order do, and everything carries its run', async () => {
    const gone = [];
    const make = async (run) => {
      const slowToStop = "trap 'sleep 1; exit 0' TERM; while :; do sleep 60 & wait $!; done";
      await createPods(run, 1, { role: 'server', removalOrder: 2 });
      await createPods(run, 1, { role: 'client', removalOrder: 1, script: slowToStop });
      await ready(run, 2);
      const { resourceVersion } = await run.cluster.list(PODS, { namespace: run.namespace });
      const follow = async () => {
        for await (const { type, object } of run.cluster.watch(
          PODS,
          { namespace: run.namespace },
          resourceVersion,
          new AbortController().signal,
        )) {
          if (object.metadata.deletionTimestamp)
            gone.push(`${object.metadata.name} ${type === 'DELETED' ? 'gone' : 'going'}`);
        }
      };
      follow().catch(() => undefined);
    };
    const { result, after } = await runTrial(scenarioOf([make]), { on: lab() });
    expect([...new Set(gone)]).toEqual(['client-1 going', 'client-1 gone', 'server-1 going', 'server-1 gone']);
    expect(after.objects.pods[0].metadata.labels).toMatchObject({
      'app.kubernetes.io/managed-by': 'seatrial',
      'seatrial.dev/run': result.runId,
    });
    expect(result.fingerprint).toMatchObject({
      server: { version: 'v1.34.3' },
      nodePools: { default: { kubelet: ['v1.34.3'] } },
    });
  });

  test('no Secret data, environment value or credential reaches the store, and every document has a format version', async () => {
    const SECRET = 'hunter2-hunter2';
    const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': SECRET };
    const make = async (run) => {
      await run.watch(watchOf('secrets', SECRETS));
      await run.create(SECRETS, { metadata: { name: 'secret', annotations }, stringData: { password: SECRET } });
      await run.create(
        PODS,
        podManifest(run, 'pod', { role: 'pod', container: { env: [{ name: 'PASSWORD', value: SECRET }] } }),
      );
      await ready(run, 1);
    };
    const broken = {
      id: 'broken',
      guarantee: '',
      kind: 'safety',
      judge: () => violated('so that evidence is collected'),
    };
    const { store, after } = await runTrial(scenarioOf([arrange('Make', make)], { invariants: () => [broken] }), {
      on: lab(),
    });
    expect(after.objects.secrets).toHaveLength(1);
    for (const key of await store.list('')) {
      const { body } = await store.get(key);
      expect(body, key).not.toMatch(new RegExp(`${SECRET}|${btoa(SECRET)}|PRIVATE KEY|LS0tLS1`));
      if (!key.endsWith('.html')) expect(JSON.parse(body).formatVersion, key).toBe(1);
    }
  });
});
