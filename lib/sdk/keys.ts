import type { KubeObject, Resource } from '../kubernetes/objects/kinds.ts';
import * as entries from '../timeline/entries.ts';
import { checked, NAME, RESOURCE } from './arguments.ts';

/* Steps write and invariants read through the same typed keys. The prefix keeps a user's apart from the engine's. */

const own = (name: string): string => `user:${name}`;

/** Names a choice made once, with `run.remember`, or an action done once, with `run.perform`. */
export const markOf = checked(
  'markOf',
  { name: NAME },
  <T = void>(name: string): entries.Mark<T> => entries.markOf(own(name)),
);

/** Names the answers that `run.read` records. */
export const probeOf = checked(
  'probeOf',
  { name: NAME },
  <T>(name: string): entries.Probe<T> => entries.probeOf(own(name)),
);

/** Names the objects that `run.watch` records. */
export const watchOf = checked(
  'watchOf',
  { name: NAME, resource: RESOURCE },
  <T extends KubeObject>(name: string, resource: Resource<T>): entries.Watch<T> => entries.watchOf(own(name), resource),
);
