import { appOf, countOf, isReady, isTerminating } from './objects.ts';

/** The longest time between `from` and `to` for which the count was under `floor`, or -1 if it never was. */
function longestBelow(counts, floor, from, to) {
  let longest = -1;
  counts.forEach(({ at, ready }, index) => {
    if (ready >= floor || at < from || at > to) return;
    const end = counts.slice(index).find((later) => later.ready >= floor)?.at ?? to;
    longest = Math.max(longest, end - at);
  });
  return longest;
}

/** Counts each workload's ready pods from the cluster's own state, to confirm that a story came out as constructed. */
export function witnessOf(cluster) {
  const counts = new Map();
  const expected = new Set();
  const incidents = [];
  const surprises = [];

  cluster.onChange((type, pod, previous) => {
    if (pod.kind !== 'Pod') return;
    const [was, is] = [previous !== undefined && isReady(previous), type !== 'deleted' && isReady(pod)];
    if (was === is) return;
    const app = appOf(pod);
    if (!counts.has(app)) counts.set(app, []);
    counts.get(app).push({ at: cluster.now(), ready: countOf(cluster.list('Pod', app), isReady) });
    const isExplained =
      is || isTerminating(pod) || expected.has(pod.metadata.uid) || pod.spec.restartPolicy === 'Never';
    if (!isExplained) surprises.push(`pod ${pod.metadata.name} went unready of itself`);
  });

  function deviationOf({ workload: { name, limitMs }, step, from, to = cluster.now() }) {
    if (!Number.isFinite(step.ms)) return [];
    const belowMs = longestBelow(counts.get(name), step.keeps, from, to);
    const blurMs = limitMs > 0 ? cluster.blurMs : 0;
    const isAsConstructed = {
      within: belowMs < 0,
      accepted: belowMs < limitMs - blurMs,
      outage: belowMs > limitMs + blurMs,
    };
    return isAsConstructed[step.as] ? [] : `${name} had under ${step.keeps} ready for ${belowMs} ms (${step.as})`;
  }

  return {
    expectLossOf: (pod) => expected.add(pod.metadata.uid),
    begin: (workload, step) => incidents.push({ workload, step, from: cluster.now() }),
    settled(name) {
      for (const incident of incidents) if (incident.workload.name === name) incident.to ??= cluster.now();
    },
    /** `short` names the workloads that lack ready pods at the end. */
    deviations(short) {
      const lost = incidents.filter(({ step }) => !Number.isFinite(step.ms)).map(({ workload }) => workload.name);
      return [
        ...surprises,
        ...incidents.flatMap(deviationOf),
        ...short.filter((name) => !lost.includes(name)).map((name) => `${name} did not recover`),
        ...lost.filter((name) => !short.includes(name)).map((name) => `${name} recovered`),
      ];
    },
  };
}
