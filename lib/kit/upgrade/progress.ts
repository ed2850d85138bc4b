import * as z from 'zod';
import { formatDuration } from '../../base/duration.ts';
import { some } from '../../base/wording.ts';
import type { Update } from '../../engine/providers.ts';
import { nodesInTransit, type Versions, versionChanges } from '../../kubernetes/objects/versions.ts';
import type { ActionState } from '../hooks/actions.ts';

/** What one invocation hands to the next about an upgrade. */
export const progressSchema = z.object({
  /** What differs from before, as last seen. */
  changes: z.array(z.string()),
  /** The last difference that there was. It outlasts a rollback to where things began. */
  furthest: z.array(z.string()),
  begunAt: z.number().optional(),
  /** Since when nothing has changed or been in the way. Absent while something is. */
  quietSince: z.number().optional(),
  /** The platform's updates that need no more asking about. */
  pastUpdates: z.array(z.string()),
  failures: z.array(z.string()),
});
export type UpgradeProgress = z.infer<typeof progressSchema>;

/** One look at the cluster, the platform and the hook. */
export interface Look {
  at: number;
  /** Absent when the API server did not answer. */
  versions?: Versions | undefined;
  updates: Update[];
  /** Who did not answer, and how. */
  silence?: string | undefined;
  hook?: (ActionState & { mayOnlyStart: boolean }) | undefined;
}

export interface Terms {
  before: Versions;
  startedAt: number;
  timeout: number;
  hold: number;
  /** A command that succeeded is the upgrade, whether or not a version changed. */
  commandSuffices?: boolean | undefined;
}

export type Standing =
  | { state: 'waiting' }
  | { state: 'settled'; changes: string[] }
  | { state: 'given-up'; why: string; remedy?: string | undefined };

/** A command that has ended has done all it will. Anyone else may still be at work on a node. */
const hookHasFinished = ({ hook }: Look): boolean => hook?.state === 'succeeded' && !hook.mayOnlyStart;

function whyBusy(look: Look, before: Versions): string | undefined {
  const { hook, updates, silence, versions } = look;
  if (hook?.state === 'running') return 'the upgrade hook was still running, and was left to run';
  if (hook?.state === 'not-started') return 'the upgrade hook had not been started';
  const running = updates.find(({ state }) => state === 'running');
  if (running) return `the update ${running.id} of ${running.of} was in progress`;
  if (silence || !versions) return silence ?? 'the API server did not answer';
  const inTransit = hookHasFinished(look) ? [] : nodesInTransit(before, versions);
  return inTransit.length > 0 ? `${some(inTransit)} stayed cordoned or not Ready` : undefined;
}

export function advance(progress: UpgradeProgress, look: Look, { before }: Terms): UpgradeProgress {
  const changes = look.versions ? versionChanges(before, look.versions) : progress.changes;
  const hasMoved = changes.join() !== progress.changes.join();
  const over = look.updates.filter(({ state }) => state !== 'running');
  const failed = over.filter(({ state }) => state === 'failed');
  const hasBegun = changes.length > 0 || look.updates.some(({ state }) => state !== 'unrelated');
  const quietSince = hasMoved ? look.at : (progress.quietSince ?? look.at);
  return {
    changes,
    furthest: changes.length > 0 ? changes : progress.furthest,
    begunAt: progress.begunAt ?? (hasBegun ? look.at : undefined),
    quietSince: whyBusy(look, before) ? undefined : quietSince,
    pastUpdates: [...progress.pastUpdates, ...over.map(({ id }) => id)],
    failures: [...progress.failures, ...failed.map(({ id, of, why }) => `the update ${id} of ${of} failed: ${why}`)],
  };
}

/** For an upgrade that is given up: whether nothing more will come of it, as it has failed or never began. */
export function hasStopped({ failures, furthest }: UpgradeProgress, look: Look, { before }: Terms): boolean {
  return !whyBusy(look, before) && (look.hook?.state === 'failed' || failures.length > 0 || furthest.length === 0);
}

const UNCHANGED = 'no server version, kubelet version or OS image changed';

/** Whether the upgrade is over, given the progress that includes this look. Pure. */
export function standingOf(progress: UpgradeProgress, look: Look, terms: Terms): Standing {
  const { changes, furthest, begunAt, quietSince, failures } = progress;
  const { before, startedAt, timeout, hold } = terms;
  const giveUp = (why: string, remedy?: string): Standing => ({ state: 'given-up', why, remedy });
  if (look.hook?.state === 'failed') return giveUp(look.hook.why, look.hook.remedy);
  const isUpdating = look.hook?.state === 'running' || look.updates.some(({ state }) => state === 'running');
  if (failures.length > 0 && !isUpdating && !look.silence) return giveUp(some(failures, 3));

  const hasChanged = furthest.length > 0 || (terms.commandSuffices === true && hookHasFinished(look));
  const limit = (begunAt ?? startedAt) + timeout;
  if (quietSince !== undefined && look.at - quietSince >= hold) {
    const back = furthest.map((change) => `${change}, and back`);
    if (hasChanged) return { state: 'settled', changes: changes.length > 0 ? changes : back };
    if (hookHasFinished(look)) return giveUp(`no upgrade happened: the upgrade hook succeeded, but ${UNCHANGED}`);
  }
  // A hold that began in time may run to its end.
  if (look.at < limit || (hasChanged && quietSince !== undefined && quietSince <= limit)) return { state: 'waiting' };

  const busy = whyBusy(look, before);
  const after = formatDuration(timeout);
  if (begunAt === undefined || !(hasChanged || busy)) {
    const remedy = isUpdating
      ? 'Raise its timeout.'
      : 'Upgrade the cluster while the scenario waits, give --hook upgrade=COMMAND, or raise its timeout.';
    return giveUp(`no upgrade happened in ${after}: ${busy ?? UNCHANGED}`, remedy);
  }
  return giveUp(`the upgrade had not settled after ${after}: ${busy ?? 'versions were still changing'}`);
}
