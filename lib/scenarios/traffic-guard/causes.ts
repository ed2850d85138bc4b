import { formatDuration, SECOND } from '../../base/duration.ts';
import { groupBy } from '../../base/group-by.ts';
import { isDeparture } from '../../engine/judging/pods.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { hasLabels } from '../../kubernetes/objects/ownership.ts';
import { isHealthy } from '../../kubernetes/objects/pod-state.ts';
import type { Change } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import { podsInNamespace, type TrafficTarget } from './record.ts';
import type { Span } from './traffic.ts';

/** Endpoints follow their pods within this, and the probers' clocks are tied to ours within less. */
const NEAR_MS = 2 * SECOND;

/** The event before a Service's outages, and what to do about it. */
export function causeOf(
  timeline: Timeline,
  { subject, service }: TrafficTarget,
  outages: readonly Span[],
): { cause: string; remedy: string } {
  if (subject.kind === 'URL')
    return {
      cause: '',
      remedy: 'Check the load balancer or ingress, and that it drains a pod or a node before that goes.',
    };
  if (!service)
    return {
      cause: '',
      remedy: 'Run CoreDNS on two or more nodes, under a PodDisruptionBudget, with a lameduck period.',
    };
  const hasSelector = Object.keys(service.selector).length > 0;
  const isSelected = (pod: Pod): boolean => hasSelector && hasLabels(pod, service.selector);
  const watch = podsInNamespace(subject.namespace);
  const changes = timeline.changes(watch).filter(({ object }) => isSelected(object));
  const firstOfEach = (test: (change: Change<Pod>) => boolean): Change<Pod>[] =>
    [...groupBy(changes.filter(test), ({ object }) => object.metadata.uid).values()].map(([first]) => first);
  const near = (events: Change<Pod>[], { from }: Span): number =>
    Math.min(...events.map(({ at }) => Math.abs(from - at)));
  const [longest] = outages.toSorted((a, b) => b.to - b.from - (a.to - a.from));

  const middle = longest ? (longest.from + longest.to) / 2 : 0;
  if (
    hasSelector &&
    !timeline
      .worldAt(middle)
      .objects(watch)
      .some((pod) => isSelected(pod) && isHealthy(pod))
  ) {
    return {
      cause: 'it had no ready pod then',
      remedy: 'Run two or more replicas on different nodes, under a PodDisruptionBudget.',
    };
  }
  const candidates = [
    {
      events: firstOfEach(isDeparture),
      event: "a pod's termination",
      remedy:
        'Add a preStop sleep of a few seconds, so that a pod serves until every node has stopped sending it requests.',
    },
    {
      events: firstOfEach(({ change, object }) => change !== 'listed' && isHealthy(object)),
      event: 'a new pod becoming Ready',
      remedy:
        "Check that the readiness probe passes only once the pod serves, and run node-network on that pod's node.",
    },
  ];
  // A pod that stops serving costs requests only until its endpoint is removed.
  const isBrief = outages.every(({ from, to }) => to - from <= 5 * SECOND);
  for (const { events, event, remedy } of isBrief ? candidates : candidates.slice(1)) {
    const distances = outages.map((outage) => near(events, outage));
    if (!distances.every((ms) => ms <= NEAR_MS)) continue;
    const within = formatDuration(Math.ceil(Math.max(...distances, 1) / 100) * 100);
    return { cause: `${outages.length > 1 ? 'each' : 'it'} began within ${within} of ${event}`, remedy };
  }
  return {
    cause: 'it had ready pods then',
    remedy: "Run node-network, which finds a node's broken network or kube-proxy, and read the pods' logs.",
  };
}
