import { areAllReady, podsOf, type Replicas } from '../kit/availability/replicas.ts';
import * as evictions from '../kit/evictions/steps.ts';
import { CREATION_FAILURES } from '../kit/pods/hindrances.ts';
import * as pods from '../kit/pods/steps.ts';
import * as upgrade from '../kit/upgrade/steps.ts';
import { PODS } from '../kubernetes/objects/kinds.ts';
import type { Target } from '../kubernetes/objects/target.ts';
import type { Mark } from '../timeline/entries.ts';
import {
  AFTER_WITHIN,
  checked,
  EVICTIONS,
  fields,
  MARK,
  MILLISECONDS,
  REPLICAS,
  REPLICAS_WITHIN,
  RUN,
  whole,
} from './arguments.ts';
import { checkInside, unconfined } from './confined-run.ts';
import { stepOf } from './definition.ts';
import type { Permission, Run, Step } from './types.ts';

/** The pods to evict, which an earlier step marks, and the mark under which they are evicted. */
export interface Evictions {
  pods: Mark<Target[]>;
  deed: Mark<void>;
}

/** For `protect`, `evictAll` and `awaitEvicted`. */
export const EVICTION_PERMISSIONS: Permission[] = evictions.EVICTION_PERMISSIONS;

const evicting = (run: Run) => unconfined(run, EVICTION_PERMISSIONS, '...EVICTION_PERMISSIONS').run;

/** Starts idle busybox pods wherever there is room, and marks them once they are Ready. */
export const startPods = checked(
  'startPods',
  { run: RUN, mark: MARK, wanted: fields({ count: whole(1), within: MILLISECONDS }) },
  async (run: Run, mark: Mark<Target[]>, wanted: { count: number; within: number }): Promise<void> => {
    await pods.startPods(unconfined(run).run, mark, wanted);
  },
);

/** Waits for pods to start, and marks them. If they do not start, the run is inconclusive and says why. */
export const awaitReady = checked(
  'awaitReady',
  { run: RUN, mark: MARK, wanted: REPLICAS_WITHIN },
  async (run: Run, mark: Mark<Target[]>, wanted: Replicas & { within: number }): Promise<void> => {
    const { count, within } = wanted;
    await run.remember(mark, () =>
      pods.awaitPods(unconfined(run).run, { pods: () => podsOf(run, wanted), count, within }),
    );
  },
);

/** Waits for as long as the invariant `recovers`, given the same, needs. If they do not come, records whether they were refused. */
export const awaitRecovery = checked(
  'awaitRecovery',
  { run: RUN, replicas: REPLICAS, terms: AFTER_WITHIN },
  async (run: Run, replicas: Replicas, { after, within }: { after: Mark; within: number }): Promise<void> => {
    await run.sync();
    if (await run.until(() => areAllReady(run, replicas), { since: run.recall(after), within })) return;
    await run.read(CREATION_FAILURES, 'pods', async () => (await pods.creationFailure(unconfined(run).run)) ?? null);
  },
);

/** Puts all the run's pods under one budget, and waits until its controller has counted them. */
export const protect = checked(
  'protect',
  { run: RUN, counts: fields({ minAvailable: whole(0), healthy: whole(0) }) },
  async (run: Run, counts: { minAvailable: number; healthy: number }): Promise<void> => {
    await evictions.protect(evicting(run), counts);
  },
);

/** Asks for every pod's eviction at once, and again after a refusal, until `expected` have gone or the time is up. */
export const evictAll = checked(
  'evictAll',
  { run: RUN, evictions: EVICTIONS, plan: fields({ expected: whole(0), timeout: MILLISECONDS }) },
  async (run: Run, marks: Evictions, plan: { timeout: number; expected: number }): Promise<void> => {
    const inner = evicting(run);
    for (const pod of run.recall(marks.pods).value) checkInside(inner, 'evict', PODS, pod);
    await evictions.evictAll(inner, marks, plan);
  },
);

/** Waits for the pods whose eviction took effect to be gone. */
export const awaitEvicted = checked(
  'awaitEvicted',
  { run: RUN, evictions: EVICTIONS, deadline: MILLISECONDS },
  async (run: Run, marks: Evictions, deadline: number): Promise<void> => {
    await evictions.awaitEvicted(evicting(run), marks, deadline);
  },
);

/**
 * The steps that live through an upgrade, between setting up and checking. They mark `BEFORE_UPGRADE` and `UPGRADED`,
 * and make the scenario an observer. Without an upgrade they end the run as inconclusive.
 */
export const upgradeSteps = checked(
  'upgradeSteps',
  { UPGRADE_PARAMS: fields({ timeout: MILLISECONDS, hold: MILLISECONDS }) },
  (patience: { timeout: number; hold: number }): Step[] => {
    return upgrade.upgradeSteps(patience).map((step) =>
      stepOf({
        ...step,
        kind: 'upgrade',
        permissions: () => upgrade.UPGRADE_PERMISSIONS,
        check: upgrade.checkUpgradeHook,
      }),
    );
  },
);
