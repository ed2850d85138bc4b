import { SECOND } from '../../base/duration.ts';
import { together } from '../../base/together.ts';
import { some } from '../../base/wording.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { attempt } from '../../kit/pods/commands.ts';
import { runningPods, systemUsage, type Usage } from '../../kubernetes/client/kubelet.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { probeOf } from '../../timeline/entries.ts';
import { mismatches, nodesOf, RUNNING_PODS, type RunningPods, type RuntimeCheck } from './invariants.ts';

const POLL_MS = 500;
/** After the deadline, a kubelet that gave no answer is asked this many times more, since only an answer decides. */
const EXTRA_TRIES = 4;
const SAMPLE_EVERY_MS = 5 * SECOND;

/** By node, the CPU and memory of its kubelet and runtime. */
export const SYSTEM_USAGE = probeOf<Usage[]>('system-usage');

async function askRunningPods(ctx: StepContext, node: string): Promise<RunningPods> {
  const answer = await attempt(async () => ({ uids: await runningPods(ctx.cluster, node, ctx.namespace) }));
  return 'error' in answer ? { ...answer, remedy: 'Check that the API server can reach that kubelet.' } : answer;
}

/** Asks each kubelet until it lists all of the pods, or none, or the time is up. */
export async function awaitRuntime(ctx: StepContext, { pods, expected, since, within }: RuntimeCheck): Promise<void> {
  await together(
    nodesOf(pods).map(async (node) => {
      const onNode = pods.filter((pod) => pod.node === node);
      let wrong: Target[] | undefined;
      const check = async (): Promise<boolean> => {
        wrong = mismatches(await ctx.read(RUNNING_PODS, node, () => askRunningPods(ctx, node)), onNode, expected);
        return wrong?.length === 0;
      };
      await ctx.poll(check, { since, within, every: POLL_MS });
      for (let tries = 0; tries < EXTRA_TRIES && !wrong; tries++) await check();
    }),
  );
}

/** Samples the nodes' usage beside `work`. It is evidence, so a node that reports none is only noted. */
export async function whileSampling(ctx: StepContext, nodes: string[], work: () => Promise<unknown>): Promise<void> {
  const done = new AbortController();
  const reporting = new Set<string>();
  const sample = async (node: string): Promise<void> => {
    do {
      const pause = ctx.clock.sleep(SAMPLE_EVERY_MS, done.signal);
      const usage = await ctx.read(SYSTEM_USAGE, node, () => systemUsage(ctx.cluster, node)).catch(() => []);
      if (usage.length > 0) reporting.add(node);
      await pause;
    } while (!done.signal.aborted);
  };
  const sampling = together(nodes.map(sample));
  try {
    await work();
  } finally {
    done.abort();
    await sampling;
  }
  const silent = nodes.filter((node) => !reporting.has(node));
  if (silent.length > 0) ctx.note(`No kubelet or runtime CPU and memory figures from ${some(silent, 10)}`);
}
