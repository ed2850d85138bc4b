import {
  arrange, EXEC_PERMISSION, held, markOf, observe, probeOf, scenario, startPods, type Target, unknown, violated,
} from 'seatrial';

const pods = markOf<Target[]>('pods');
const lookups = probeOf<number>('lookups');

export default scenario({
  name: 'service-names',
  summary: "A new pod can look up the API server's Service.",
  needs: { permissions: [EXEC_PERMISSION] },
  steps: () => [
    arrange('Start two pods', (run) => startPods(run, pods, { count: 2, within: 300_000 })),
    observe('Look up the name in each', async (run) => {
      const lookUp = ['timeout', '20', 'nslookup', '-type=a', 'kubernetes.default.svc.cluster.local'];
      for (const pod of run.recall(pods).value) {
        await run.read(lookups, pod.name, async () => (await run.exec(pod, lookUp)).status);
      }
    }),
  ],
  invariants: () => [{
    id: 'name-resolves',
    guarantee: "every pod resolves a Service's name",
    kind: 'safety',
    judge({ timeline }) {
      const answers = timeline.readings(lookups);
      const failed = answers.find(({ value }) => value !== 0);
      if (failed) return violated(`nslookup exited with ${failed.value} in ${failed.subject}`, { at: failed.at });
      return answers.length > 0 ? held(`${answers.length} lookups succeeded`) : unknown('no pod was asked');
    },
  }],
});
