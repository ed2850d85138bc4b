import { playOf } from './play.ts';
import { randomOf } from './random.ts';
import { recordingOf } from './recording.ts';
import { simulatedCluster } from './simulated-cluster.ts';

const AGE_MS = 900_000;
const MOST_MS = 3_600_000;

/** The guard cannot know that an operator meant to have fewer pods, so it waits for them until the deadline. */
const shrinksUnseen = ({ kind, steps }) =>
  kind === 'Database' && steps.some((step) => step.isDown || step.do === 'delete');

/** Plays a story in simulated time. `deviations` is empty if it came out as constructed. */
export function simulate(story) {
  const random = randomOf(`cluster ${story.seed}`);
  const cluster = simulatedCluster(story, random);
  const play = playOf(story, cluster);
  const times = {};

  function* guard() {
    yield* play.before(AGE_MS);
    yield 1;
    times.startedAt = cluster.now();
    yield 1;
    yield* play.underGuard();
    times.playedAt = cluster.now();
    yield random.between(1600, 5000);
    times.dueAt = cluster.now();
    const waitsItOut = story.workloads.some(shrinksUnseen);
    while (cluster.now() < times.dueAt + story.deadlineMs && (waitsItOut || !play.areAllWhole())) yield 1000;
    times.overAt = cluster.now();
  }

  if (!cluster.runUntil(play.spawn(guard()), MOST_MS)) return { deviations: ['it never came to an end'] };
  return {
    deviations: play.deviations(),
    playedMs: times.playedAt - times.startedAt,
    entries: recordingOf(story, cluster, times, random),
  };
}
