import { MINUTE, SECOND } from '../../base/duration.ts';
import { markOf } from '../../timeline/entries.ts';
import { checkHalts, checkNotSwept, Halted } from '../trial/halts.ts';
import type { Invocation } from '../trial/invocation.ts';
import { categoryOf } from '../trial/scenario-kinds.ts';
import type { StepContext } from '../trial/step-context.ts';
import { askGuards } from './guards.ts';
import { claimLock, readLock } from './leases.ts';
import { checkUpgradeIsGuarded } from './observers.ts';
import { checkClusterPaused } from './pause.ts';
import { findRunning, forgetEnded } from './running-hooks.ts';

const LOCK_WAIT = { within: 15 * MINUTE, every: 2 * SECOND };
/** A look can be several calls to the platform. */
const HOOK_CHECK_MS = 15 * SECOND;

export function lockLost(holder: string): Halted {
  return new Halted(`the cluster's disruption lock is held by the run in namespace ${holder}`, {
    remedy: 'Wait for that run to end. If it is dead, free the lock with: seatrial sweep --force',
  });
}

interface BlockingHook {
  message: string;
  /** Absent while the hook's run renews the lock: that run sees to its own hooks. */
  remedy?: string;
}

/** Frees a lock that is kept only for hooks that have ended. Returns one that has not. */
async function blockingHook({ cluster, providers: { upgrades } }: StepContext): Promise<BlockingHook | undefined> {
  const { expired, hooks } = await readLock(cluster);
  if (expired) return (await forgetEnded(hooks, { cluster, upgrades }))[0];
  const [running] = await findRunning(hooks, { cluster, upgrades });
  return running && { message: running.message };
}

/** Waits for the cluster's disruption lock, or confirms it. */
export async function holdLock(ctx: StepContext, { checkpoint, save }: Invocation): Promise<void> {
  const { cluster, namespace, clock } = ctx;
  const hadIt = checkpoint.lock === 'held';
  if (!checkpoint.lock) {
    checkpoint.lock = 'wanted';
    await save();
  }
  let holder = namespace;
  let hook: BlockingHook | undefined;
  let lookedAt = Number.NEGATIVE_INFINITY;
  let said = '';
  const claim = async (): Promise<boolean> => {
    holder = await claimLock(cluster, namespace);
    if (holder !== namespace && hadIt) throw lockLost(holder);
    if (holder !== namespace && clock.now() - lookedAt >= HOOK_CHECK_MS) {
      lookedAt = clock.now();
      hook = await blockingHook(ctx);
      holder = await claimLock(cluster, namespace);
    }
    if (holder === namespace) return true;
    const why = hook ? `: ${[hook.message, hook.remedy].filter(Boolean).join('. ')}` : '';
    const waiting = `waiting for the disruption lock, held by ${holder}${why}`;
    if (waiting !== said) ctx.say(waiting);
    said = waiting;
    return false;
  };
  if (!(await ctx.poll(claim, LOCK_WAIT))) {
    if (!hook?.remedy) throw lockLost(holder);
    throw new Halted(`the cluster's disruption lock is kept because ${hook.message}`, { remedy: `${hook.remedy}.` });
  }
  checkpoint.lock = 'held';
}

const PREFLIGHT_PASSED = markOf('preflight-passed');

/** All that must be true before a disruption. Preflight runs only before the first, which may make it fail. */
export async function clearForDisruption(ctx: StepContext, invocation: Invocation): Promise<void> {
  const { trial } = invocation;
  await checkNotSwept(ctx.cluster, trial);
  await holdLock(ctx, invocation);
  await (categoryOf(trial.scenario) === 'observer' ? checkUpgradeIsGuarded(ctx) : askGuards(ctx, { isFirst: false }));
  await ctx.remember(PREFLIGHT_PASSED, async () => {
    await trial.preflight.beforeDisruption(ctx);
    await holdLock(ctx, invocation);
  });
  await Promise.all([checkHalts(trial), checkClusterPaused(ctx.cluster)]);
}
