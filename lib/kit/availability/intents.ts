import type { Controller } from '../../kubernetes/objects/revisions.ts';
import { hasOldPods, wantedBy } from '../../kubernetes/objects/workload-state.ts';
import type { Change } from '../../timeline/entries.ts';
import { extend, type Series } from './series.ts';
import { scaleOf } from './workloads.ts';

/** What a workload's spec asks for: its replicas, and any rollout. */
export interface Intent {
  wanted: number;
  rollout?: Rollout | undefined;
  /** It was edited more than once inside a gap, so it may have been scaled down and up again. */
  isGuessed?: true | undefined;
}

/** While old pods remain, and the controller replaces them by itself. */
export interface Rollout {
  /** Revisions that had been seen by then are old. */
  editedAt: number;
  maxUnavailable: number;
  /** A StatefulSet's pods with lower ordinals are held back. */
  partition: number;
}

/** By each controller's own defaults and rounding. Recreate takes every pod. */
function maxUnavailableOf(controller: Controller): number {
  const { kind, spec } = controller;
  const wanted = wantedBy(controller);
  const resolve = (value: number | string, round: (share: number) => number): number =>
    typeof value === 'number' ? value : round((Number.parseInt(value, 10) * wanted) / 100);
  if (kind === 'Deployment' && spec?.strategy?.type !== 'RollingUpdate') return wanted;
  const { maxUnavailable = 1, maxSurge = 0 } = (spec?.strategy ?? spec?.updateStrategy)?.rollingUpdate ?? {};
  const unavailable = resolve(maxUnavailable, kind === 'DaemonSet' ? Math.ceil : Math.floor);
  return unavailable === 0 && resolve(maxSurge, Math.ceil) === 0 ? 1 : unavailable;
}

function rolloutOf(controller: Controller, editedAt: number | undefined): Rollout | undefined {
  const { kind = '', spec } = controller;
  const isHeldBack = spec?.paused || spec?.updateStrategy?.type === 'OnDelete' || kind.startsWith('Replica');
  if (editedAt === undefined || isHeldBack) return undefined;
  const partition = spec?.updateStrategy?.rollingUpdate?.partition ?? 0;
  return { editedAt, maxUnavailable: maxUnavailableOf(controller), partition };
}

/** From the changes of a workload's controllers. Those up to `startedAt` give only the state at the start. */
export function intentsOf(changes: readonly Change<Controller>[], startedAt: number): Series<Intent> {
  const intents: Series<Intent> = [];
  const current = new Map<string, Controller>();
  let editedAt: number | undefined;
  for (const change of changes) {
    const { object, at } = change;
    const { name, uid } = object.metadata;
    const was = current.get(name);
    if (change.change !== 'deleted') current.set(name, object);
    else if (was?.metadata.uid === uid) current.delete(name);
    else continue;
    const wanted = scaleOf([...current.values()]);
    const isAtStart = at <= startedAt;
    // The digest alone moves with the API server's defaults, and the generation alone with scaling or an annotation.
    const writes = (object.metadata.generation ?? 0) - (was?.metadata.generation ?? 1);
    const isEdited =
      (writes > 0 || (was && was.metadata.uid !== uid)) && object.spec?.templateDigest !== was?.spec?.templateDigest;
    if (isEdited || isAtStart) editedAt = Math.max(at, startedAt);
    if (isAtStart) intents.length = 0;
    else if (change.change === 'listed') {
      // A whole rollout can lie inside a gap, and the list then shows only its end.
      if (writes > 1 && was) extend(intents, change, { wanted: 0, isGuessed: true });
      if (isEdited) extend(intents, change, { wanted, rollout: rolloutOf(object, editedAt) });
    }
    if (!hasOldPods(object)) editedAt = undefined;
    extend(intents, isAtStart ? { notBefore: 0, at: 0 } : change, { wanted, rollout: rolloutOf(object, editedAt) });
  }
  return intents;
}
