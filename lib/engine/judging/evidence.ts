import { messageOf } from '../../base/errors.ts';
import { explanationOf, isSuccess } from '../../kubernetes/client/answers.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { EVENTS, PODS, type Pod } from '../../kubernetes/objects/kinds.ts';
import { MAIN_CONTAINER } from '../../kubernetes/objects/ownership.ts';
import { isHealthy, podState } from '../../kubernetes/objects/pod-state.ts';
import { writeDocument } from '../../store/documents.ts';
import { readCheckpoint } from '../trial/checkpoint.ts';
import { workNamespaceOf } from '../trial/retained.ts';
import { type Trial, trialKey } from '../trial/trial.ts';

const MOST = { events: 300, pods: 200, logs: 10, logLines: 50, logBytes: 16_384 };

export interface Evidence {
  events: { at: string; type: string; reason: string; object: string; message: string; count: number }[];
  pods: { name: string; uid: string; node: string | undefined; state: string; status: Pod['status'] }[];
  logs: { pod: string; tail: string }[];
  /** What could not be collected, and why. */
  missing: string[];
}

async function eventsIn(cluster: Cluster, namespace: string): Promise<Evidence['events']> {
  let events: Evidence['events'] = [];
  for await (const { items } of cluster.pages(EVENTS, { namespace })) {
    const page = items.map(({ involvedObject, type = '', reason = '', message = '', count = 1, ...event }) => ({
      at: event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp ?? '',
      object: `${involvedObject.kind}/${involvedObject.name}`,
      type,
      reason,
      message,
      count,
    }));
    // Warnings are kept ahead of routine events, and late ones ahead of early ones.
    const rank = (event: Evidence['events'][number]): string => `${event.type === 'Warning' ? 1 : 0}${event.at}`;
    events = [...events, ...page].sort((a, b) => rank(b).localeCompare(rank(a))).slice(0, MOST.events);
  }
  return events.sort((a, b) => a.at.localeCompare(b.at));
}

/** Our own container only: an injected sidecar may log its credentials. */
async function logTail(cluster: Cluster, { metadata }: Pod): Promise<Evidence['logs'][number]> {
  const path = `${await cluster.pathOf(PODS, metadata)}/log`;
  const query = { container: MAIN_CONTAINER, tailLines: MOST.logLines, limitBytes: MOST.logBytes };
  const answer = await cluster.sendOnce({ method: 'GET', path, query }, 5000);
  if (!isSuccess(answer)) throw new Error(explanationOf(answer));
  return { pod: metadata.name, tail: answer.body };
}

/** Saves what a person would look at next, before clean-up removes it. */
export async function collectEvidence({ store, id, scenario, connect }: Trial): Promise<void> {
  const { touched, settings } = await readCheckpoint(store, id);
  if (!touched) return;
  const cluster = await connect();
  const namespace = workNamespaceOf(scenario, id, settings);
  const missing: string[] = [];
  const orNone = <T>(what: string, collecting: Promise<T[]>): Promise<T[]> =>
    collecting.catch((error: unknown) => {
      missing.push(`${what}: ${messageOf(error)}`);
      return [];
    });

  const listing = cluster.list(PODS, { namespace }).then(({ items }) => items);
  const [events, pods] = await Promise.all([orNone('events', eventsIn(cluster, namespace)), orNone('pods', listing)]);
  const worstFirst = pods.sort((a, b) => Number(isHealthy(a)) - Number(isHealthy(b))).slice(0, MOST.pods);
  const logged = worstFirst.filter((pod) => pod.spec?.containers.some(({ name }) => name === MAIN_CONTAINER));
  const tails = logged
    .slice(0, MOST.logs)
    .map((pod) => orNone(`log of ${pod.metadata.name}`, Promise.all([logTail(cluster, pod)])));
  const evidence: Evidence = {
    events,
    pods: worstFirst.map((pod) => {
      const { name, uid } = pod.metadata;
      return { name, uid, node: pod.spec?.nodeName, state: podState(pod), status: pod.status };
    }),
    logs: (await Promise.all(tails)).flat(),
    missing,
  };
  await writeDocument(store, `${trialKey(id)}/evidence.json`, evidence);
}
