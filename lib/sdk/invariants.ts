import type { Recording } from '../engine/judging/invariant.ts';
import { afterAction, judgePodsSurvive } from '../engine/judging/pods.ts';
import * as availability from '../kit/availability/replicas.ts';
import * as budgets from '../kit/evictions/budget-invariants.ts';
import * as evictions from '../kit/evictions/invariants.ts';
import * as restart from '../kit/kubelet/invariants.ts';
import * as restartRecord from '../kit/kubelet/record.ts';
import * as upgrade from '../kit/upgrade/record.ts';
import type { Target } from '../kubernetes/objects/target.ts';
import type { Mark } from '../timeline/entries.ts';
import { AFTER_WITHIN, checked, EVICTIONS, fields, MARK, MILLISECONDS, REPLICAS, whole } from './arguments.ts';
import type { Evictions } from './steps.ts';
import type { UserInvariant } from './types.ts';

/** At least `minimum` of the pods are Ready, from the start of the action marked `from` until the run ends. */
export const staysAvailable: (
  replicas: availability.Replicas,
  terms: { minimum: number; from: Mark },
) => UserInvariant = checked(
  'staysAvailable',
  { replicas: REPLICAS, terms: fields({ minimum: whole(1), from: MARK }) },
  availability.staysAvailable,
);

/** All the pods are Ready again in time, counted from the end of the action marked `after`. */
export const recovers: (replicas: availability.Replicas, terms: { after: Mark; within: number }) => UserInvariant =
  checked('recovers', { replicas: REPLICAS, terms: AFTER_WITHIN }, availability.recovers);

/** Every pod that was evicted is gone in time. Unknown if none was. */
export const evictedPodsGone: (marks: Evictions, within: number) => UserInvariant = checked(
  'evictedPodsGone',
  { evictions: EVICTIONS, within: MILLISECONDS },
  evictions.evictedPodsGone,
);

/** No eviction is answered 409 Conflict. */
export const noConflicts: (marks: Evictions) => UserInvariant = checked(
  'noConflicts',
  { evictions: EVICTIONS },
  evictions.noConflicts,
);

/** Of evictions sent at once, exactly `room` succeed. */
export const exactlyTheRoomIsUsed: (marks: Evictions, room: number) => UserInvariant = checked(
  'exactlyTheRoomIsUsed',
  { evictions: EVICTIONS, room: whole(0) },
  budgets.exactlyTheRoomIsUsed,
);

/** Every eviction succeeds. */
export const evictionsAccepted: (marks: Evictions) => UserInvariant = checked(
  'evictionsAccepted',
  { evictions: EVICTIONS },
  evictions.evictionsAccepted,
);

/** Every eviction is refused by a budget. */
export const evictionsRefused: (marks: Evictions) => UserInvariant = checked(
  'evictionsRefused',
  { evictions: EVICTIONS },
  evictions.evictionsRefused,
);

/** The marked pods keep their UID and containers and stay Ready, from the start of the action marked `from`. */
export const podsSurvive = checked(
  'podsSurvive',
  { pods: MARK, terms: fields({ from: MARK }) },
  (pods: Mark<Target[]>, { from }: { from: Mark }): UserInvariant => {
    return {
      id: 'pods-survive',
      guarantee: 'the pods keep their containers and stay Ready',
      kind: 'safety',
      judge: ({ timeline }: Recording) =>
        afterAction(timeline, { pods, deed: from }, (targets, { notBefore }) =>
          judgePodsSurvive(timeline, targets, { since: notBefore, cause: 'the disruption began', ready: true }),
        ),
    };
  },
);

/** After `restartSteps`, the kubelet is seen to start again in time. */
export const kubeletReturns: (within: number) => UserInvariant = checked(
  'kubeletReturns',
  { within: MILLISECONDS },
  restart.kubeletReturns,
);

/** Made by `restartSteps`. It spans the restart. */
export const KUBELET_RESTART: Mark = restartRecord.KUBELET_RESTART;
/** Made by `upgradeSteps` just before the upgrade may begin. */
export const BEFORE_UPGRADE: Mark = upgrade.BEFORE_UPGRADE;
/** Made by `upgradeSteps` when the upgrade is over. Its value says what changed. */
export const UPGRADED: Mark<string[]> = upgrade.UPGRADED;
