// Pods that are not Ready for an instant, and who notices: brief-violations.bench.ts [VIOLATIONS]
import { EventEmitter, once } from 'node:events';
import { systemClock } from '../../lib/base/clock.ts';
import { MINUTE, SECOND } from '../../lib/base/duration.ts';
import { allOf, held, violated } from '../../lib/engine/judging/invariant.ts';
import { OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { arrange, observe } from '../../lib/engine/trial/step.ts';
import { startPods } from '../../lib/kit/pods/steps.ts';
import { PODS } from '../../lib/kubernetes/objects/kinds.ts';
import { isReady, podCondition } from '../../lib/kubernetes/objects/pod-state.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { markOf } from '../../lib/timeline/entries.ts';
import { scenarioOf } from '../support/scenario-of.ts';
import { runTrial } from '../support/trials.ts';
import { median, report } from './figures.ts';
import { onBench, poller, skippingCleanUp } from './lab-work.ts';

const wanted = Number(process.argv[2] ?? 1000);
const BRIEF_MS = 20;
const PER_HAND_OFF = 5;
/** A busy machine makes many too long to count, and must still come to an end. */
const PATIENCE_MS = 5 * MINUTE;
const WATCHED = markOf('pods');

/** Each violation has a name of its own, in the Ready condition's message. */
const violationsIn = (pods) =>
  pods.filter((pod) => !isReady(pod)).flatMap((pod) => podCondition(pod, 'Ready')?.message?.match(/^blip \d+$/) ?? []);

const stayReady = {
  id: 'pods-stay-ready',
  guarantee: 'the pods stay Ready',
  kind: 'safety',
  judge({ timeline }) {
    const names = violationsIn(timeline.changes(OUR_PODS).map(({ object }) => object));
    return allOf([held(''), ...names.map((name) => violated(name))], () => held('none was seen'));
  },
};

await onBench(1, async ({ lab, cluster, dir }) => {
  const made: { name: string; ms: number; inHandOff: boolean }[] = [];
  const brief = () => made.filter(({ ms }) => ms <= BRIEF_MS).slice(0, wanted);
  const polled = { 1: new Set(), 5: new Set() };
  const progress = new EventEmitter();
  let isHandingOff = false;
  let isOver = false;

  async function setReady(pod, status: string, message: string): Promise<number> {
    await cluster.json({
      method: 'PATCH',
      path: `${await cluster.pathOf(PODS, pod)}/status`,
      contentType: 'application/strategic-merge-patch+json',
      body: { status: { conditions: [{ type: 'Ready', status, message }] } },
    });
    return performance.now();
  }

  async function violate(pods): Promise<void> {
    const pollers = Object.entries(polled).map(([seconds, seen]) =>
      poller(Number(seconds) * SECOND, async () => {
        const { items } = await cluster.list(PODS, { namespace: pods[0].namespace });
        for (const name of violationsIn(items)) seen.add(name);
      }),
    );
    const giveUpAt = Date.now() + PATIENCE_MS;
    while (brief().length < wanted && Date.now() < giveUpAt) {
      const [pod, name, inHandOff] = [pods[made.length % pods.length], `blip ${made.length}`, isHandingOff];
      const from = await setReady(pod, 'False', name);
      const ms = (await setReady(pod, 'True', '')) - from;
      made.push({ name, ms, inHandOff: inHandOff && isHandingOff });
      progress.emit('made');
      // Uneven, so that the violations do not fall into step with a poller.
      await systemClock.sleep(Math.random() * 30);
    }
    isOver = true;
    progress.emit('made');
    await Promise.all(pollers.map((each) => each.stop()));
  }

  /** Keeps the next invocation back until some violations have come and gone with none running. */
  async function handOff(): Promise<void> {
    isHandingOff = true;
    const from = made.length;
    while (!isOver && made.length <= from + PER_HAND_OFF) await once(progress, 'made');
    isHandingOff = false;
  }

  let violating: Promise<void> | undefined;
  const steps = [
    arrange('Start', (run) => startPods(run, WATCHED, { count: 10, within: 5 * MINUTE })),
    observe('Watch', (run) => {
      violating ??= violate(run.recall(WATCHED).value);
      return run.poll(async () => isOver, { within: 2 * PATIENCE_MS, every: 100 });
    }),
  ];
  const recording = await runTrial(scenarioOf(steps, { invariants: () => [stayReady] }), {
    on: lab,
    dependencies: { store: folderStore(dir), sliceMs: SECOND },
    async around(event, invoke) {
      const answer = await skippingCleanUp(event, invoke);
      if (event.step === 'Watch' && answer.next === 'again') await handOff();
      return answer;
    },
  });
  await violating;
  const { verdict, reason } = recording.result;
  if (verdict !== 'failed') throw new Error(`the run was ${verdict}: ${reason}`);

  const caught = new Set(stayReady.judge(recording).findings.map(({ message }) => message));
  const among = (seen: Set<unknown>, violations = brief()) => violations.filter(({ name }) => seen.has(name)).length;
  const handedOff = brief().filter(({ inHandOff }) => inHandOff);
  const typical = median(brief().map(({ ms }) => ms)).toFixed(0);
  console.error(`${among(caught, made)} caught of all ${made.length} made, the longer ones included`);
  report({
    what: `${brief().length} violations of ${BRIEF_MS} ms or less (median ${typical} ms), ${handedOff.length} of them during hand-offs`,
    measured: `${among(caught)} caught, ${among(caught, handedOff)} of them during hand-offs`,
    baseline: `A poller caught ${among(polled[1])} at 1 s and ${among(polled[5])} at 5 s`,
    target: `All ${wanted} caught`,
    met: among(caught) === wanted && among(caught, made) === made.length && handedOff.length > 0,
  });
});
