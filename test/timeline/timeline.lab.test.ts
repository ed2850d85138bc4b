import { expect, test } from 'vitest';
import { judgePodsSurvive, OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { startPods } from '../../lib/kit/pods/steps.ts';
import { markOf } from '../../lib/timeline/entries.ts';
import { kubectl, useLab } from '../support/lab.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { runTrial } from '../support/trials.ts';

const lab = useLab({ nodes: 1 });

const PODS = markOf('pods');
const startOne = (run) => startPods(run, PODS, { count: 1, within: 120_000 });
const label = (namespace, change) => kubectl(lab(), '-n', namespace, 'label', 'pod', 'pod-1', change);
const blipOf = ({ object }) => object.metadata.labels.blip;

/** Does something while no invocation is running: after step 1 has returned, before step 2 is invoked. */
function between(act) {
  let namespace;
  return {
    first: async (run) => {
      namespace = run.namespace;
      await startOne(run);
    },
    async around(event, invoke) {
      const answer = await invoke();
      if (event.step === 'Step 1' && answer.next === 'next') await act(namespace);
      return answer;
    },
  };
}

test('a change made and reverted between two invocations is in the timeline, within its bounds', async () => {
  const window = {};
  const { first, around } = between(async (namespace) => {
    window.from = Date.now();
    await label(namespace, 'blip=on');
    await label(namespace, 'blip-');
    window.to = Date.now();
  });
  const { result, timeline, store } = await runTrial(scenarioOf([first, async () => {}]), { on: lab(), around });

  expect(result.verdict).toBe('passed');
  const changes = timeline.changes(OUR_PODS);
  const blip = changes.findIndex((change) => blipOf(change) === 'on');
  expect(changes[blip]).toMatchObject({ change: 'modified', server: 'host' });
  expect(changes[blip].notBefore).toBeLessThanOrEqual(window.from);
  expect(changes[blip].at).toBeGreaterThanOrEqual(window.to);
  expect(blipOf(changes.at(-1))).toBeUndefined();
  expect(timeline.gaps(OUR_PODS, 0)).toEqual([]);
  expect(await store.list(`${result.key}/timeline/`)).toContainEqual(expect.stringMatching(/\/0000\d-step-1-1\.json$/));
});

test('a step that outlasts its invocation is handed on, decides once, and loses no change', async () => {
  let [invocations, choices] = [0, 0];
  const waitForLabels = async (run) => {
    invocations++;
    await run.remember(markOf('choice'), () => ++choices);
    if (invocations <= 3) await label(run.namespace, `n${invocations}=x`);
    await run.until(() => invocations > 3, { within: 120_000 });
  };
  const { result, timeline } = await runTrial(scenarioOf([startOne, waitForLabels]), {
    on: lab(),
    dependencies: { sliceMs: 200 },
  });

  expect([result.verdict, invocations, choices]).toEqual(['passed', 4, 1]);
  const counts = timeline
    .changes(OUR_PODS)
    .map(({ object }) => Object.keys(object.metadata.labels).filter((key) => /^n\d/.test(key)).length);
  expect([...new Set(counts)]).toEqual([0, 1, 2, 3]);
  const versions = timeline.changes(OUR_PODS).map(({ object }) => object.metadata.resourceVersion);
  expect(new Set(versions).size).toBe(versions.length);
});

test('an API server restart leaves a recorded gap, across which durable fields still prove a pod untouched', async () => {
  const restart = {};
  const { first, around } = between(async (namespace) => {
    await label(namespace, 'blip=on');
    restart.from = Date.now();
    await lab().restartApiServer();
  });
  const survives = {
    id: 'survives',
    guarantee: 'the pod stays',
    kind: 'safety',
    judge({ timeline }) {
      const { value, at } = timeline.marked(PODS);
      return judgePodsSurvive(timeline, value, { since: at, cause: 'the restart', ready: true });
    },
  };
  const { result, timeline } = await runTrial(scenarioOf([first, async () => {}], { invariants: () => [survives] }), {
    on: lab(),
    around,
  });

  const [gap] = timeline.gaps(OUR_PODS, 0);
  expect(gap).toMatchObject({ watch: 'pods', server: 'host', reason: expect.stringContaining('could not be resumed') });
  expect([gap.notBefore <= restart.from, gap.at > restart.from]).toEqual([true, true]);
  expect(timeline.changes(OUR_PODS).at(-1)).toMatchObject({
    change: 'listed',
    object: { metadata: { labels: { blip: 'on' } } },
  });
  expect(result).toMatchObject({ verdict: 'passed', cleanup: 'complete' });
});
