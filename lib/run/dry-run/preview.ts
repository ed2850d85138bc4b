import { messageOf, Unfit } from '../../base/errors.ts';
import { findCluster, findScenario } from '../../config/find.ts';
import { checkAllPaused, checkClusterPaused } from '../../engine/coordination/pause.ts';
import { allowancesOf, checkPreconditions } from '../../engine/trial/needs.ts';
import type { ParamValue } from '../../engine/trial/params.ts';
import type { Scenario } from '../../engine/trial/scenario.ts';
import { categoryOf } from '../../engine/trial/scenario-kinds.ts';
import type { Effect } from '../../engine/trial/step.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { Unreachable } from '../../kubernetes/client/answers.ts';
import { serverVersion } from '../../kubernetes/client/fingerprint.ts';
import { runIdOf } from '../plan/run-plan.ts';
import { checkIdentity } from '../preflight/identity.ts';
import { preflightFor } from '../preflight/preflight.ts';
import type { Dependencies } from '../task.ts';
import { lookOnly, readOnlyContext } from './read-only.ts';

export interface Question {
  cluster: string;
  scenario: string;
  params: Record<string, ParamValue>;
}

/** What a cluster says about a scenario, as things stand. */
export interface Preview {
  /** Why it would not run. */
  skipped?: string;
  /** What it would do to objects that Seatrial did not create. */
  disrupts?: Effect[];
  /** What kept the dry run from finding out more, and would most likely stop the run too. */
  trouble?: string;
  /** Why the cluster could not be asked at all. */
  unasked?: string;
}

/** An observer disrupts only through the upgrade hook. */
function isGuarded(scenario: Scenario, { allows, providers }: StepContext): boolean {
  const runsHook = allowancesOf(scenario).includes('upgrade') && allows('upgrade') && providers.hook('upgrade');
  return categoryOf(scenario) === 'disruptive' || Boolean(runsHook);
}

async function ask(
  ctx: StepContext,
  { scenario: name, params }: Question,
  dependencies: Dependencies,
): Promise<Preview> {
  const { catalogue, config, store, clock } = dependencies;
  const scenario = findScenario(catalogue, name);
  const found: Preview = {};
  try {
    await checkPreconditions(scenario, ctx, params);
    // Before preflight, so that a dry run at noon still names the node that tonight's run would take.
    for (const { preview } of scenario.steps(params)) {
      if (preview) found.disrupts = [...(found.disrupts ?? []), ...(await preview(ctx))];
    }
    await checkClusterPaused(ctx.cluster);
    await checkAllPaused(store, clock.now());
    if (isGuarded(scenario, ctx)) {
      await preflightFor(config, findCluster(config, ctx.id.cluster), scenario).beforeDisruption(ctx);
    }
    return found;
  } catch (error) {
    if (error instanceof Unreachable) throw error;
    return { ...found, [error instanceof Unfit ? 'skipped' : 'trouble']: messageOf(error) };
  }
}

/** Answers questions with reads alone. Each cluster's are answered in turn, and one that is down is waited for once. */
export function previewer(given: Dependencies): (question: Question) => Promise<Preview> {
  const dependencies = lookOnly(given);
  const now = new Date(dependencies.clock.now()).toISOString();
  const runId = runIdOf({ id: `dry run ${now}`, machine: '', startTime: now });
  const latest = new Map<string, Promise<Preview>>();

  async function answer(question: Question, earlier: Preview | undefined): Promise<Preview> {
    if (earlier?.unasked) return earlier;
    const config = findCluster(dependencies.config, question.cluster);
    const cluster = await dependencies.connect(config);
    if (!earlier) {
      await serverVersion(cluster);
      await checkIdentity(cluster, config);
    }
    const id = { runId, cluster: question.cluster, scenario: question.scenario, attempt: 1 };
    return ask(readOnlyContext(id, cluster, config, dependencies), question, dependencies);
  }

  return (question) => {
    const preview = Promise.resolve(latest.get(question.cluster))
      .then((earlier) => answer(question, earlier))
      .catch((error: unknown) => ({ unasked: messageOf(error) }));
    latest.set(question.cluster, preview);
    return preview;
  };
}
