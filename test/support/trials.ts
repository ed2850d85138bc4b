import { systemClock } from '../../lib/base/clock.ts';
import { configSchema } from '../../lib/config/config.ts';
import { readRecording } from '../../lib/engine/judging/judge.ts';
import type { ScenarioResult } from '../../lib/engine/judging/result.ts';
import { readCheckpoint } from '../../lib/engine/trial/checkpoint.ts';
import type { Scenario } from '../../lib/engine/trial/scenario.ts';
import { namespaceOf, type Progress } from '../../lib/engine/trial/trial.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import type { Dependencies } from '../../lib/run/task.ts';
import { type LocalOptions, runLocally } from '../../lib/workflow/run-locally.ts';
import { memoryStore } from './memory-store.ts';
import { trialsSeen } from './trials-seen.ts';

export interface TrialOptions extends Pick<LocalOptions, 'around'> {
  /** A lab, or `{ ...lab, kubeconfig: proxy.kubeconfig }`. */
  on: { kubeconfig: string; image: string };
  /** More keys of the cluster's configuration, such as `allow` and `nodes`. */
  cluster?: object;
  /** More top-level keys of the configuration. */
  config?: object;
  params?: Record<string, string | number>;
  /** A short `sliceMs` forces hand-offs between invocations. */
  dependencies?: Partial<Dependencies>;
}

export function dependenciesFor(catalogue: Scenario[], options: TrialOptions) {
  const cluster = { name: 'lab', image: options.on.image, kubeconfig: { path: options.on.kubeconfig } };
  const connections = openConnections(systemClock);
  const events: Progress[] = [];
  const dependencies: Dependencies = {
    catalogue,
    config: configSchema.parse({ ...options.config, clusters: [{ ...cluster, ...options.cluster }] }),
    store: memoryStore(),
    clock: systemClock,
    origin: 'terminal',
    connect: connections.connect,
    providers: (each) => providersFor(each, 'terminal'),
    progress: (event) => events.push(event),
    sliceMs: 300_000,
    ...options.dependencies,
  };
  return { dependencies, events, close: connections.close };
}

/** Runs one scenario through its own state machine, so a missed deadline is not rerun. */
export async function runTrial(scenario: Scenario, options: TrialOptions) {
  const { dependencies, events, close } = dependenciesFor([scenario], options);
  const { store } = dependencies;
  try {
    const input = { cluster: 'lab', params: { [scenario.name]: options.params ?? {} } };
    const run = await runLocally(dependencies, input, { machine: scenario.name, around: options.around });
    const result = run.result.results[0] as ScenarioResult;
    trialsSeen.getStore()?.push(result);
    const recording = await readRecording(store, result, await readCheckpoint(store, result));
    return { result, standing: run.standing, namespace: namespaceOf(result), store, events, ...recording };
  } finally {
    await close();
  }
}

/** By ID, each invariant's verdict. */
export function verdicts({ invariants }: ScenarioResult) {
  return Object.fromEntries(invariants.map(({ id, verdict }) => [id, verdict]));
}

export function invariant({ invariants }: ScenarioResult, id: string) {
  return invariants.find((each) => each.id === id);
}
