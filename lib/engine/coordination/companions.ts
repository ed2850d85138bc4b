import { formatDuration, SECOND } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import { some } from '../../base/wording.ts';
import { createDocument } from '../../store/documents.ts';
import type { Run } from '../trial/run.ts';
import { clusterKey } from '../trial/trial.ts';
import { whyEnded } from './lookouts.ts';

const readyKey = ({ id }: Run, scenario: string): string => `${clusterKey(id)}/observers/ready/${scenario}.json`;
const doneKey = ({ id }: Run): string => `${clusterKey(id)}/observers/done.json`;

async function hasEnded(run: Run, scenario: string): Promise<boolean> {
  return scenario !== run.id.scenario && (await whyEnded(run, scenario, run.stepStarted.at)) !== undefined;
}

/** Waits until each of these observers is ready or has ended. Returns those that are ready. */
export async function awaitCompanions(run: Run, names: readonly string[], within: number): Promise<string[]> {
  const awaited = new Set(names);
  const ready: string[] = [];
  const allThere = async (): Promise<boolean> => {
    for (const scenario of awaited) {
      if (await run.store.get(readyKey(run, scenario))) ready.push(scenario);
      if (ready.includes(scenario) || (await hasEnded(run, scenario))) awaited.delete(scenario);
    }
    return awaited.size === 0;
  };
  if (await run.poll(allThere, { within, every: SECOND })) return ready;
  throw new Trouble(`${some([...awaited])} was not ready for the upgrade after ${formatDuration(within)}`);
}

export async function markReady(run: Run): Promise<void> {
  await createDocument(run.store, readyKey(run, run.id.scenario), { at: run.clock.now() });
}

/** Marks this observer ready, and waits until each of the others is ready too or has ended. */
export async function meetCompanions(run: Run, within: number): Promise<void> {
  await markReady(run);
  await awaitCompanions(run, run.companions, within);
}

/** The first observer that is ready and alive acts for all, so that they do not compete for the disruption lock. */
export async function leads(run: Run): Promise<boolean> {
  for (const scenario of run.companions) {
    if (scenario === run.id.scenario) break;
    if ((await run.store.get(readyKey(run, scenario))) && !(await hasEnded(run, scenario))) return false;
  }
  return true;
}

/** The first observer to see the disruption over says what it was. */
export async function markDone(run: Run, changes: string[]): Promise<void> {
  await createDocument(run.store, doneKey(run), { by: run.id.scenario, at: run.clock.now(), changes });
}
