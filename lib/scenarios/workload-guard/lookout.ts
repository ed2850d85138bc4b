import { formatDuration } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { isBuiltInIssue } from '../../config/built-in-issues.ts';
import { awaitCompanions, markReady } from '../../engine/coordination/companions.ts';
import {
  areDisruptionsOver,
  giveAnswer,
  LOOKOUT_CHECK_MS,
  lastAnswer,
  lastQuestion,
  postedLookouts,
} from '../../engine/coordination/lookouts.ts';
import type { Recording } from '../../engine/judging/invariant.ts';
import { readRecording } from '../../engine/judging/judge.ts';
import { findingLine } from '../../engine/judging/result.ts';
import { verdictOn } from '../../engine/judging/verdict.ts';
import { findCheckpoint, readCheckpoint } from '../../engine/trial/checkpoint.ts';
import type { Run } from '../../engine/trial/run.ts';
import { disrupt, observe, type Step } from '../../engine/trial/scenario.ts';
import { KUBELET_BACK, KUBELET_RESTART, RESTARTED_NODE } from '../../kit/kubelet/record.ts';
import {
  ASKS_PROVIDER,
  allowedUpgradeHook,
  COMPANION_PATIENCE_MS,
  checkUpgradeHook,
  getReady,
  liveThrough,
} from '../../kit/upgrade/steps.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { guardInvariants, type Limits } from './invariants.ts';
import { KUBELET_RESTARTS } from './record.ts';
import { awaitReady, type Readiness } from './steps.ts';

export interface Duty extends Limits, Readiness {
  timeout: number;
  hold: number;
}

const JOINS_UPGRADE = markOf<boolean>('joins-upgrade');

/** Copies the kubelet restarts of the run's other scenarios into this timeline, so that it can be judged alone. */
async function recordRestarts(run: Run): Promise<void> {
  for (const scenario of run.disruptions) {
    const { marks = {} } = (await findCheckpoint(run.store, { ...run.id, scenario })) ?? {};
    const [node, restart] = [marks[RESTARTED_NODE.name]?.value as Target | undefined, marks[KUBELET_RESTART.name]];
    if (!node || !restart) continue;
    const to = marks[KUBELET_BACK.name]?.at ?? restart.at ?? run.clock.now();
    await run.read(KUBELET_RESTARTS, scenario, async () => ({ node: node.name, from: restart.notBefore, to }));
  }
}

/** An upstream bug that every cluster of its version has, and that is over, is no reason to stop. A doubt is, after a wait. */
function objectionTo(run: Run, duty: Duty, recording: Recording, occasion: string | undefined): string | undefined {
  const { invariants } = verdictOn(guardInvariants(duty, occasion), recording, undefined);
  for (const { id, findings = [] } of invariants) {
    const finding = findings.find((each) => !isBuiltInIssue(run.id.scenario, id, each));
    if (finding) return `${id}: ${findingLine(finding)}`;
  }
  if (occasion === undefined) return undefined;
  for (const { id, verdict, message, unjudged = [] } of invariants) {
    if (verdict === 'unknown') return `${id}: ${message}`;
    const doubt = unjudged.find((each) => each.verdict === 'unknown');
    if (doubt) return `${id}: ${describeSubject(doubt)}: ${doubt.message}`;
  }
  return undefined;
}

/** Judges the timeline up to now, and answers with the first violation. It is read whole, but only once a question. */
async function review(run: Run, duty: Duty, ticket: string, occasion?: string): Promise<string | undefined> {
  const { store, id } = run;
  const last = await lastAnswer(run, id.scenario);
  if (last?.objection || last?.ticket === ticket) return last.objection;
  if (occasion !== undefined) await awaitReady(run, occasion, duty);
  await recordRestarts(run);
  await run.perform(markOf(`reviewed ${ticket}`), run.sync);
  const recording = await readRecording(store, id, await readCheckpoint(store, id));
  const objection = objectionTo(run, duty, recording, occasion);
  await giveAnswer(run, { ticket, objection });
  if (objection) run.say(`stopping further disruption: ${objection}`);
  return objection;
}

async function watchDisruptions(run: Run, duty: Duty): Promise<void> {
  // Started on its own, it has nobody to answer.
  if (!(await postedLookouts(run))) return;
  const isOver = async (): Promise<boolean> => {
    const question = await lastQuestion(run);
    if (question) await review(run, duty, question.ticket, question.isFirst ? `before ${question.by}` : undefined);
    return areDisruptionsOver(run);
  };
  if (await run.poll(isOver, { within: duty.timeout, every: LOOKOUT_CHECK_MS })) return recordRestarts(run);
  throw new Trouble(`the disruptions had not ended after ${formatDuration(duty.timeout)}`, {
    remedy: `Raise ${run.id.scenario}.timeout.`,
  });
}

/** For `needs.cluster`. A gate whose command may not run must not pass, but a watch over disruptions needs no upgrade. */
export async function checkCommand(run: Run): Promise<void> {
  if (!run.isScheduled && run.disruptions.length === 0) await checkUpgradeHook(run);
  else if (run.providers.hook('upgrade') && !run.allows('upgrade'))
    run.note('The upgrade hook is not allowed, and was not run');
}

/**
 * The schedule starts an upgrade only for an upgrade scenario, or a nightly guard would run the hook every night.
 * The guard checks the workloads last of all the observers, just before the upgrade starts.
 */
async function agreeToUpgrade(run: Run, duty: Duty): Promise<boolean> {
  const lookouts = (await postedLookouts(run))?.names ?? [run.id.scenario];
  const others = run.companions.filter((name) => !lookouts.includes(name));
  const ready = await awaitCompanions(run, others, COMPANION_PATIENCE_MS);
  if (ready.length === 0 && (run.isScheduled || !allowedUpgradeHook(run))) return false;
  if (!(await review(run, duty, 'upgrade', 'before the upgrade'))) return true;
  run.note('The upgrade was skipped, since the workloads were not sound before it');
  await markReady(run);
  return false;
}

/** The middle of a lookout: through the run's disruptive scenarios, then its upgrade if it has one, and for `hold` more. */
export function lookoutSteps(duty: Duty): Step[] {
  const limits = { timeout: duty.timeout, hold: duty.hold, commandSuffices: true };
  return [
    observe('Watch the disruptive scenarios, if any', (run) => watchDisruptions(run, duty)),
    observe(
      'Be ready for the upgrade, if any',
      async (run) => {
        const joins = await run.remember(JOINS_UPGRADE, () => agreeToUpgrade(run, duty));
        if (joins.value) await getReady(run, limits);
      },
      ASKS_PROVIDER,
    ),
    disrupt(
      'Record through the upgrade, or for a time',
      (run) => (run.recall(JOINS_UPGRADE).value ? liveThrough(run, limits) : run.hold({ within: duty.hold })),
      ASKS_PROVIDER,
    ),
  ];
}
