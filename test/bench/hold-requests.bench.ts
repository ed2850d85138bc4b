// The requests that it takes to know that 100 pods were left alone for a minute: hold-requests.bench.ts [PODS]
import { MINUTE, SECOND } from '../../lib/base/duration.ts';
import { judgePodsSurvive, OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { arrange, observe } from '../../lib/engine/trial/step.ts';
import { awaitPods, createPods } from '../../lib/kit/pods/steps.ts';
import { PODS } from '../../lib/kubernetes/objects/kinds.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { markOf } from '../../lib/timeline/entries.ts';
import { startFaultProxy } from '../support/fault-proxy.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { runTrial } from '../support/trials.ts';
import { report } from './figures.ts';
import { connectTo, onBench, skippingCleanUp } from './lab-work.ts';

const count = Number(process.argv[2] ?? 100);
const HELD = markOf('pods');
const BATCH = 10;
const SOURCE_POLL_MS = 5 * SECOND;

const survive = {
  id: 'pods-survive',
  guarantee: 'the pods keep running and Ready',
  kind: 'safety',
  judge({ timeline }) {
    const { value, at } = timeline.marked(HELD);
    return judgePodsSurvive(timeline, value, { since: at, cause: 'they started', ready: true });
  },
};

/** A hundred at once can starve the lab's API server, which shares its processors with the nodes. */
async function startGradually(run) {
  let started = [];
  for (let from = 0; from < count; from += BATCH) {
    const upTo = Math.min(from + BATCH, count);
    await createPods(run, upTo - from, { role: `from-${from}` });
    const since = { notBefore: run.clock.now(), at: run.clock.now() };
    started = await awaitPods(run, { pods: () => run.objects(OUR_PODS), count: upTo, since, within: 5 * MINUTE });
  }
  return started;
}

/** As the k3k source test's `Consistently` does. */
async function readEach(kubeconfig: string, pods) {
  const cluster = await connectTo(kubeconfig);
  const start = Date.now();
  for (let due = start; due < start + MINUTE; due += SOURCE_POLL_MS) {
    await new Promise((resolve) => setTimeout(resolve, due - Date.now()));
    for (const pod of pods) {
      const found = await cluster.get(PODS, pod);
      if (found?.metadata.uid !== pod.uid || found.status?.phase !== 'Running') throw new Error(`${pod.name} is gone`);
    }
  }
  cluster.close();
}

await onBench(3, async ({ lab, dir }) => {
  const counter = () => startFaultProxy(lab.kubeconfig, () => undefined);
  const [ours, theirs] = [await counter(), await counter()];
  const asked = { hold: [], close: [] };
  let reading: Promise<void> | undefined;
  const steps = [
    arrange('Start', (run) => run.remember(HELD, () => startGradually(run))),
    observe('Hold', (run) => {
      reading ??= readEach(theirs.kubeconfig, run.recall(HELD).value);
      return run.hold({ within: MINUTE });
    }),
  ];
  try {
    const { result } = await runTrial(scenarioOf(steps, { invariants: () => [survive] }), {
      on: { image: lab.image, kubeconfig: ours.kubeconfig },
      dependencies: { store: folderStore(dir) },
      async around(event, invoke) {
        const before = ours.seen.length;
        const answer = await skippingCleanUp(event, invoke);
        (event.step === 'Hold' ? asked.hold : asked[event.task])?.push(...ours.seen.slice(before));
        return answer;
      },
    });
    await reading;
    if (result.verdict !== 'passed') throw new Error(`the hold was ${result.verdict}: ${result.reason}`);
  } finally {
    await Promise.all([ours.close(), theirs.close()]);
  }

  for (const [when, requests] of Object.entries(asked)) {
    for (const { method, path, isWatch } of requests) console.error(when, isWatch ? 'WATCH' : method, path);
  }
  const reads = theirs.seen.length;
  const share = (requests: number) => `${requests} (${((100 * requests) / reads).toFixed(2)}%)`;
  const baseline = `${reads} reads, of each pod every 5 s`;
  report({
    what: `API requests in a 60 s hold on ${count} pods`,
    measured: share(asked.hold.length),
    baseline,
    target: 'At most 1%',
    met: asked.hold.length <= reads / 100,
  });
  const closed = share(asked.hold.length + asked.close.length);
  report({ what: 'The same, with closing the timeline and the snapshot after', measured: closed, baseline });
});
