import { actorFor } from './actor.ts';
import { coroutines } from './coroutines.ts';
import { namespaceManifest } from './manifests.ts';
import { witnessOf } from './witness.ts';

const SET_UP = [{ do: 'create' }, { do: 'settle' }];

/** A story on a cluster, simulated or real. The caller starts the guard between `before` and `underGuard`. */
export function playOf(story, cluster) {
  const { spawn, together } = coroutines(cluster);
  const witness = witnessOf(cluster);
  let isInterruptionOver = () => true;

  function* lasting({ do: how, ms }) {
    const end = cluster.interrupt(how);
    yield ms;
    yield end();
  }

  function* interrupt(step) {
    isInterruptionOver = spawn(lasting(step));
    yield step.isAimed ? 300 : 0;
  }

  const actors = story.workloads.map((workload) => actorFor(story, workload, { cluster, witness, interrupt }));
  const perform = (scriptOf) => together(actors.map((actor) => actor.perform(scriptOf(actor.workload))));

  return {
    spawn,
    *before(ageMs) {
      for (const namespace of story.namespaces) yield cluster.create(namespaceManifest(namespace));
      yield perform(({ start }) => (start === 'appears' ? [] : SET_UP));
      yield ageMs;
      yield perform(({ before }) => before);
    },
    *underGuard() {
      yield perform(({ steps }) => steps);
      yield isInterruptionOver;
      if (story.truth !== 'all deleted') return;
      for (const namespace of cluster.all('Namespace')) yield cluster.remove(namespace);
      yield () => cluster.all('Pod').length === 0;
    },
    areAllWhole: () => story.truth === 'all deleted' || actors.every((actor) => actor.isWhole()),
    /** Where what really happened differs from the story. Asked at the end. */
    deviations() {
      const short = actors.filter((actor) => story.truth !== 'all deleted' && !actor.isWhole());
      return witness.deviations(short.map(({ workload }) => workload.name));
    },
  };
}
