import { formatDuration, parseDuration } from '../../../base/duration.ts';
import { lastBy, type WorkloadLife } from '../../../kit/availability/lives.ts';
import type { Transition } from '../../../kit/availability/transitions.ts';
import { MAX_DOWNTIME } from '../../../kit/guard/scope.ts';

/** How long one outage may be. */
export interface Tolerance {
  ms: number;
  /** As in "grace of 5 s". */
  source: string;
  /** What is wrong with the annotation, which then accepts nothing. */
  problem?: string | undefined;
}

/** By the annotations as they were when the pod was lost: the workload's, else the pod's, else the namespace's. */
export function toleranceOf(life: WorkloadLife, { pod, at }: Transition, grace: number): Tolerance {
  const text = [lastBy(life.controllers, at)?.object, pod, lastBy(life.namespace, at)?.object]
    .map((object) => object?.metadata.annotations?.[MAX_DOWNTIME])
    .find((each) => each !== undefined);
  const ms = text === undefined ? 0 : parseDuration(text);
  if (ms !== undefined && ms > grace) return { ms, source: `${MAX_DOWNTIME} of ${formatDuration(ms)}` };
  const ofGrace = { ms: grace, source: `grace of ${formatDuration(grace)}` };
  if (ms !== undefined) return ofGrace;
  return {
    ...ofGrace,
    problem: `its ${MAX_DOWNTIME} ${JSON.stringify(text)} is not a duration with a unit, such as 30s`,
  };
}
