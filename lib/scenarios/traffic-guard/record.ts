import type { Traffic } from '../../kit/traffic/feed.ts';
import { PODS, SERVICES } from '../../kubernetes/objects/kinds.ts';
import type { Subject } from '../../kubernetes/objects/subject.ts';
import { markOf, watchOf } from '../../timeline/entries.ts';

export interface TrafficTarget {
  subject: Subject;
  /** As in "GET /healthz". A probe's headers may hold a secret, so they are not stored. */
  asks: string;
  /** How long one outage may last, and what says so. */
  tolerance?: { ms: number; source: string } | undefined;
  service?: { uid: string; selector: Record<string, string> } | undefined;
}

export interface TrafficPlan extends Traffic {
  /** In the order of `names` and then `urls`. */
  targets: TrafficTarget[];
  /** The Services in scope that are not asked. */
  passedOver: (Subject & { why: string })[];
}

export const PLAN = markOf<TrafficPlan>('traffic-plan');
/** Made just after a sync. What was recorded before it is the baseline. */
export const GUARDING = markOf('guarding');
/** Requests are judged up to the start of this. */
export const ENDING = markOf('ending');

export const podsInNamespace = (namespace = '') => watchOf(`served-pods-in-${namespace}`, PODS);
export const servicesInNamespace = (namespace = '') => watchOf(`services-in-${namespace}`, SERVICES);
