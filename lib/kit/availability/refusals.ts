import { shortLine } from '../../base/one-line.ts';
import type { Permission } from '../../engine/trial/step.ts';
import { wasRefused } from '../../kubernetes/client/answers.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { objectsOf } from '../../kubernetes/client/paging.ts';
import { EVENTS, type Event, type KubeObject, type PodSpec } from '../../kubernetes/objects/kinds.ts';
import { describeSubject } from '../../kubernetes/objects/subject.ts';
import { CONTROLLERS, workloadFinder } from './workloads.ts';

export const REFUSAL_PERMISSIONS: Permission[] = [EVENTS, ...CONTROLLERS].map((resource) => ({
  resource,
  verbs: ['list'],
}));

type WithPodTemplate = KubeObject & { spec?: { template?: { spec?: PodSpec } } };

/** Shorter values are words like "1" and "sh", which hide nothing and would garble the message. */
const SHORTEST_SECRET = 4;

/** A webhook or the API server may quote the pod that it refuses. */
function withoutValues(message: string, { spec }: WithPodTemplate): string {
  const { containers = [], initContainers = [] } = spec?.template?.spec ?? {};
  return [...containers, ...initContainers]
    .flatMap(({ env = [], command = [], args = [] }) => [...env.map(({ value = '' }) => value), ...command, ...args])
    .flatMap((value) => (value.length < SHORTEST_SECRET ? [] : [value, JSON.stringify(value).slice(1, -1)]))
    .sort((a, b) => b.length - a.length)
    .reduce((text, value) => text.replaceAll(value, '***'), message);
}

const timeOf = ({ lastTimestamp, eventTime }: Event): number => Date.parse(lastTimestamp ?? eventTime ?? '');

/** The controller that an event is about, whole: a recorded one has no pod template. */
async function controllerIn(cluster: Cluster, { involvedObject }: Event): Promise<WithPodTemplate | undefined> {
  const resource = CONTROLLERS.find(({ kind }) => kind === involvedObject.kind);
  const scope = { namespace: involvedObject.namespace, fieldSelector: `metadata.name=${involvedObject.name}` };
  if (resource) for await (const controller of objectsOf<WithPodTemplate>(cluster, resource, scope)) return controller;
  return undefined;
}

const MOST_READ = 100;

/**
 * By workload, the last reason that its controller gave for not creating a pod, since a time by the API server's clock.
 * Only FailedCreate events have it. It explains a verdict but never decides one, so a 403 gives an empty map.
 */
export async function refusalsIn(
  cluster: Cluster,
  namespaces: readonly string[],
  since: number,
): Promise<Map<string, string>> {
  const latest = new Map<string | undefined, Event>();
  try {
    for (const namespace of namespaces) {
      for await (const event of objectsOf(cluster, EVENTS, { namespace, fieldSelector: 'reason=FailedCreate' })) {
        const known = latest.get(event.involvedObject.uid);
        if (timeOf(event) >= (known ? timeOf(known) : since - 1000)) latest.set(event.involvedObject.uid, event);
      }
    }
    const refusals = new Map<string, string>();
    for (const event of [...latest.values()].sort((a, b) => timeOf(a) - timeOf(b)).slice(-MOST_READ)) {
      const controller = await controllerIn(cluster, event);
      if (!controller) continue;
      const workload = describeSubject(workloadFinder([controller])(controller));
      refusals.set(workload, shortLine(withoutValues(event.message ?? '', controller), 400));
    }
    return refusals;
  } catch (error) {
    if (wasRefused(error, 403)) return new Map();
    throw error;
  }
}
