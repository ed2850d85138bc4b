import { findCluster, findScenario } from '../../config/find.ts';
import type { Trial, TrialId } from '../../engine/trial/trial.ts';
import { preflightFor } from '../preflight/preflight.ts';
import type { Dependencies } from '../task.ts';

/** What the engine needs for a trial. A sweeper names the cluster, which it may know by another name than the run did. */
export function trialOf(
  id: TrialId,
  dependencies: Dependencies,
  cluster = findCluster(dependencies.config, id.cluster),
): Trial {
  const { catalogue, config, store, clock, progress, sliceMs, interrupt } = dependencies;
  const scenario = findScenario(catalogue, id.scenario);
  return {
    id,
    scenario,
    store,
    clock,
    progress,
    sliceMs,
    interrupt,
    finish: dependencies.finish,
    connect: () => dependencies.connect(cluster),
    providers: dependencies.providers(cluster),
    preflight: preflightFor(config, cluster, scenario),
  };
}
