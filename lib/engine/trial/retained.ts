import { digest } from '../../base/digest.ts';
import { NAMESPACE_PREFIX } from '../../kubernetes/objects/ownership.ts';
import { markOf } from '../../timeline/entries.ts';
import type { ScenarioResult } from '../judging/result.ts';
import type { Checkpoint } from './checkpoint.ts';
import type { Scenario } from './scenario.ts';
import { isRetained } from './scenario-kinds.ts';
import { namespaceOf, type Settings, type TrialId } from './trial.ts';

/** Outlasts two missed runs of a weekly cadence. */
export const RETAINED_DAYS = 22;

/** Marked before a trial first touches a namespace that outlives it. */
export const RETAINING = markOf('retaining');

export const retains = (checkpoint: Checkpoint | undefined): boolean => RETAINING.name in (checkpoint?.marks ?? {});

/**
 * The namespace that a trial works in. One that is retained is named after the settings that shape its contents, so
 * that nothing in it ever has to be changed, and two configurations on one cluster do not undo each other.
 */
export function workNamespaceOf(scenario: Scenario, id: TrialId, { image, pods, namespaces }: Settings): string {
  if (!isRetained(scenario)) return namespaceOf(id);
  return `${NAMESPACE_PREFIX}kept-${digest([scenario.name, image, pods, namespaces])}`;
}

export function cleanupOf(checkpoint: Checkpoint | undefined, leftovers: string[]): ScenarioResult['cleanup'] {
  if (leftovers.length > 0) return 'incomplete';
  return retains(checkpoint) ? 'retained' : 'complete';
}
