import { systemClock } from '../../lib/base/clock.ts';
import { Trouble } from '../../lib/base/errors.ts';
import { configSchema } from '../../lib/config/config.ts';
import { held, violated } from '../../lib/engine/judging/invariant.ts';
import { duration, text } from '../../lib/engine/trial/params.ts';
import { scenario } from '../../lib/engine/trial/scenario.ts';
import { observe } from '../../lib/engine/trial/step.ts';
import { markOf } from '../../lib/timeline/entries.ts';
import { memoryStore } from './memory-store.ts';
import { kindFor } from './scenario-of.ts';

const ATTEMPT = markOf<number>('attempt');

/** A scenario that asks nothing of its cluster, and whose one invariant is violated on the attempts in `failsOn`. */
export function scripted(name: string, { invariant = 'safety', failsOn = [], undo, preview, ...more } = {}) {
  return scenario({
    name,
    summary: 'It goes as it is told.',
    kind: kindFor(more),
    params: { hold: duration('0', 'Unused.'), server: text('here', 'Unused.') },
    steps: () => [observe('Look', (run) => run.remember(ATTEMPT, () => run.id.attempt), { undo: undo?.(), preview })],
    invariants: () => [
      {
        id: 'all-is-well',
        guarantee: 'all is well',
        kind: invariant,
        judge: ({ timeline }) =>
          failsOn.includes(timeline.marked(ATTEMPT)?.value) ? violated('it was not') : held('it was'),
      },
    ],
    ...more,
  });
}

/** What a deployment's functions have, but for a way into any cluster. */
export function deployed(catalogue, config, more = {}) {
  return {
    ...{ catalogue, config: configSchema.parse(config), store: memoryStore(), origin: 'aws', sliceMs: 300_000 },
    clock: systemClock,
    connect: () => Promise.reject(new Trouble('there is no cluster in this test')),
    providers: () => ({}),
    progress: () => {},
    ...more,
  };
}
