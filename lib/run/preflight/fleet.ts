import { some } from '../../base/wording.ts';
import { newViolationsOf, type ScenarioResult } from '../../engine/judging/result.ts';
import { runKey } from '../../engine/trial/trial.ts';
import { writeDocument } from '../../store/documents.ts';
import { keySegment } from '../../store/keys.ts';
import type { Store } from '../../store/store.ts';

const failuresKey = (runId: string): string => `${runKey(runId)}/failures/`;

/** Leaves a mark for each new violation, so that one listing shows which clusters of the run fail alike. */
export async function noteFailures(
  store: Store,
  { runId, cluster, scenario, invariants }: ScenarioResult,
): Promise<void> {
  await Promise.all(
    newViolationsOf({ invariants }).map(({ id }) =>
      writeDocument(store, `${failuresKey(runId)}${scenario}/${keySegment(id)}/${keySegment(cluster)}`, {}),
    ),
  );
}

/** Says what two or more clusters of the run have failed alike, if any have. */
export async function commonFailure(store: Store, runId: string): Promise<string | undefined> {
  const failing = new Map<string, string[]>();
  for (const key of await store.list(failuresKey(runId))) {
    const [scenario, invariant, where = ''] = key.split('/').slice(-3).map(decodeURIComponent);
    const what = `${invariant} of ${scenario}`;
    failing.set(what, [...(failing.get(what) ?? []), where]);
  }
  const common = [...failing].find(([, clusters]) => clusters.length >= 2);
  return common && `${common[0]} failed on ${some(common[1])}`;
}
