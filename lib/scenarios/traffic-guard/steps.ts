import { SECOND } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { together } from '../../base/together.ts';
import { itemsOf, plural, some } from '../../base/wording.ts';
import type { Recording } from '../../engine/judging/invariant.ts';
import { recordingSoFar } from '../../engine/judging/judge.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import type { ScopeParams } from '../../kit/guard/scope.ts';
import { namespacesIn } from '../../kit/guard/scope.ts';
import { CHOSEN_NODES, chooseNodes } from '../../kit/pods/placement.ts';
import { awaitPods, podsIn } from '../../kit/pods/steps.ts';
import { settlingMs } from '../../kit/traffic/feed.ts';
import { allowTraffic } from '../../kit/traffic/network-policy.ts';
import type { Ask } from '../../kit/traffic/prober.ts';
import { PROBER_ROLE, proberDeployment } from '../../kit/traffic/prober.ts';
import { COVERAGE } from '../../kit/traffic/record.ts';
import { STOCK_BUSYBOX } from '../../kit/traffic/shell.ts';
import { WARM_UP_MS } from '../../kit/traffic/tally.ts';
import { DEPLOYMENTS, SERVICES } from '../../kubernetes/objects/kinds.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Mark } from '../../timeline/entries.ts';
import { markOf } from '../../timeline/entries.ts';
import { discover } from './discovery.ts';
import { parseTargets } from './given-targets.ts';
import { NEVER_ANSWERED } from './invariants.ts';
import {
  ENDING,
  GUARDING,
  PLAN,
  podsInNamespace,
  servicesInNamespace,
  type TrafficPlan,
  type TrafficTarget,
} from './record.ts';
import { trafficOf } from './traffic.ts';

export interface TrafficParams extends ScopeParams {
  targets: string;
  urls: string;
  rate: number;
  total: number;
  respond: number;
  grace: number;
  baseline: number;
  startup: number;
}

const PROBERS = 2;

async function planAndDeploy(ctx: StepContext, params: TrafficParams): Promise<TrafficPlan> {
  const { selector, rate, total, respond, grace } = params;
  const namespaces = params.namespaces || selector ? await namespacesIn(ctx, params) : [];
  const { found, passedOver } = await discover(
    ctx,
    { namespaces, selector },
    parseTargets(params.targets) ?? [],
    grace,
  );
  const urls = itemsOf(params.urls);
  if (found.length + 1 > total) {
    throw new Trouble(
      `${found.length + 1} targets are more than a total of ${total} requests a second can ask each second`,
      { remedy: 'Narrow the scope, or raise traffic-guard.total.' },
    );
  }
  const tolerance = grace > 0 ? { ms: grace, source: 'grace' } : undefined;
  const dns: TrafficTarget = { subject: { kind: 'Cluster', name: 'DNS' }, asks: 'a lookup', tolerance };
  const inside = [...found.map(({ target }) => target), dns];
  const asks: Ask[] = [...found.map(({ ask }) => ask), { how: 'resolve' }];
  const pace = {
    beatMs: Math.ceil(SECOND / Math.min(rate, total / inside.length)),
    timeoutMs: Math.max(1, Math.ceil(respond / SECOND)) * SECOND,
  };

  const nodes = await chooseNodes(ctx, { podsEach: 1, podsInAll: 1, nodes: PROBERS });
  const isIpv6 =
    (await ctx.cluster.get(SERVICES, { namespace: 'default', name: 'kubernetes' }))?.spec?.clusterIP?.includes(':') ??
    false;
  await allowTraffic(ctx);
  await ctx.create(DEPLOYMENTS, proberDeployment(ctx, asks, pace, { replicas: nodes.length, isIpv6 }));
  const perSecond = Number((SECOND / pace.beatMs).toFixed(1));
  ctx.note(
    `${plural(nodes.length, 'prober')} each sent up to ${perSecond} requests a second to each of ${plural(inside.length, 'target')}`,
  );
  if (found.length === 0 && namespaces.length > 0) ctx.note('No Service in scope could be asked');
  const outside = urls.map((url) => ({
    subject: { kind: 'URL', name: url },
    asks: 'GET from outside the cluster',
    tolerance,
  }));
  return {
    ...pace,
    urls,
    passedOver,
    names: inside.map(({ subject }) => describeSubject(subject)),
    targets: [...inside, ...outside],
  };
}

export async function startProbers(ctx: StepContext, params: TrafficParams): Promise<void> {
  const { targets } = (await ctx.remember(PLAN, () => planAndDeploy(ctx, params))).value;
  for (const namespace of new Set(targets.flatMap(({ subject }) => subject.namespace ?? []))) {
    await together([
      ctx.watch(podsInNamespace(namespace), { namespace }),
      ctx.watch(servicesInNamespace(namespace), { namespace }),
    ]);
  }
  const count = ctx.recall(CHOSEN_NODES).value.length;
  await awaitPods(ctx, { pods: () => podsIn(ctx, PROBER_ROLE), count, within: params.startup });
}

async function recordingNow(ctx: StepContext, mark: Mark<void>): Promise<Recording> {
  await ctx.perform(mark, ctx.sync);
  return recordingSoFar(ctx.store, ctx.id);
}

/** Records how the targets answer before anything is disrupted. One that is silent gets the time that a prober needs to warm up. */
export async function takeBaseline(ctx: StepContext, { baseline }: TrafficParams): Promise<void> {
  const plan = ctx.recall(PLAN).value;
  await ctx.hold({ within: Math.max(baseline, settlingMs(plan)) });
  const silent = await ctx.remember(markOf<boolean>('some-are-silent'), async () => {
    const { timeline } = await recordingNow(ctx, markOf('first-answers'));
    return plan.targets
      .map((_, index) => trafficOf(timeline, plan, index))
      .some(({ baseline, unanswered }) => baseline.successes === 0 || unanswered.length > 0);
  });
  if (silent.value) await ctx.hold({ since: silent, within: WARM_UP_MS });
  const { timeline } = await recordingNow(ctx, GUARDING);
  const answering = plan.targets.filter((_, index) => trafficOf(timeline, plan, index).baseline.successes > 0);
  if (timeline.readings(COVERAGE).length === 0) {
    throw new Trouble("nothing could be read from the probers' logs", {
      remedy: `Check that kubectl logs works on their nodes. ${STOCK_BUSYBOX}`,
    });
  }
  // Cluster DNS is always asked, and is nobody's reason to run this.
  const isOwn = ({ subject }: TrafficTarget): boolean => subject.kind !== 'Cluster';
  if (!(plan.targets.some(isOwn) ? answering.some(isOwn) : answering.length > 0)) {
    const reasons = plan.targets.map(
      (target, index) => `${describeSubject(target.subject)} (${trafficOf(timeline, plan, index).firstError})`,
    );
    throw new Trouble(`no target answered before the disruption: ${some(reasons, 3)}`, { remedy: NEVER_ANSWERED });
  }
  ctx.say(`sending requests to ${plural(answering.length, 'target')}`);
}

/** Waits until the fate of all that was sent up to the mark is in the timeline. */
export async function awaitAnswers(ctx: StepContext, mark: Mark<void> = ENDING): Promise<void> {
  await ctx.perform(mark, async (since) => {
    await ctx.hold({ since, within: settlingMs(ctx.recall(PLAN).value) });
    await ctx.sync();
  });
}
