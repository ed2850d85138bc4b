import { ALL_NODES } from '../../lib/engine/judging/node-record.ts';
import { GUARD_SCOPE, guardedWatches, STARTED } from '../../lib/scenarios/workload-guard/record.ts';
import { gap, listed, mark, synced } from './timelines.ts';

// Timelines of workload-guard in the namespace `ns`, which start at time 0.

const WATCHES = guardedWatches({ pods: ['ns'], owners: ['ns'], selector: '' });
const watchFor = (kind) => WATCHES.find(({ resource }) => resource.kind === kind);

/** Makes a builder of `timelines.ts` write to the guard's watch of that object's kind. */
export const guarded = (builder) => (time, object) => builder(time, object, watchFor(object.kind));
export const gapIn = (kind, time) => gap(time, watchFor(kind));
const allSynced = (at) => synced(at, [...WATCHES, ALL_NODES]);

export function started(objects, selector = '') {
  return [
    mark(0, GUARD_SCOPE.name, { pods: ['ns'], owners: ['ns'], selector }),
    ...[namespace(), ...objects].map((object) => guarded(listed)(0, object)),
    allSynced(0),
    mark(0, STARTED.name, { serverNow: 0 }),
  ];
}

export const namespace = (metadata = {}) => ({ kind: 'Namespace', metadata: { name: 'ns', uid: 'ns', ...metadata } });

export const service = (app = 'app') => ({
  kind: 'Service',
  metadata: { name: app, namespace: 'ns', uid: `service-${app}` },
  spec: { selector: { app } },
});

export const due = (at, occasion = 'at the end') => mark(at, `ready-due ${occasion}`);
export const over = (at, occasion = 'at the end') => [allSynced(at), mark(at, `ready-over ${occasion}`)];

export function budget(
  desiredHealthy,
  { app = 'app', expectedPods = 3, currentHealthy = 0, selector = undefined } = {},
) {
  return {
    kind: 'PodDisruptionBudget',
    metadata: { name: app, namespace: 'ns', uid: `budget-${app}` },
    spec: { selector: selector ?? { matchLabels: { app } } },
    status: { desiredHealthy, expectedPods, currentHealthy },
  };
}
