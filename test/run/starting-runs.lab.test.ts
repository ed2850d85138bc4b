import { expect, it } from 'vitest';
import { systemClock } from '../../lib/base/clock.ts';
import { Unreachable } from '../../lib/kubernetes/client/answers.ts';
import { alertsOfRun } from '../../lib/run/conclude/conclude-run.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { runLocally } from '../../lib/workflow/run-locally.ts';
import { useLab } from '../support/lab.ts';
import { deployed, scripted } from '../support/scripted.ts';

const lab = useLab({ nodes: 1 });

it('a night reruns missed deadlines, is red with its violations, and is not held up by a silent cluster', async () => {
  const catalogue = [
    scripted('late-once', { invariant: 'deadline', failsOn: [1] }),
    scripted('late-twice', { invariant: 'deadline', failsOn: [1, 2] }),
    scripted('unsafe-once', { failsOn: [1] }),
  ];
  const clusters = [
    { name: 'silent', scenarios: ['late-once'] },
    { name: 'lab', kubeconfig: { path: lab().kubeconfig } },
  ];
  const connections = openConnections(systemClock);
  // The silent cluster, though it comes first, says nothing until the other has finished its reruns.
  let giveUp;
  const silence = new Promise((resolve) => {
    giveUp = resolve;
  });
  let reruns = 0;
  const dependencies = deployed(
    catalogue,
    { clusters },
    {
      async connect(cluster) {
        if (cluster.name === 'lab') return connections.connect(cluster);
        await silence;
        throw new Unreachable('its address', 'no answer');
      },
      progress({ type, id }) {
        if (type === 'finished' && id.attempt === 2 && ++reruns === 2) giveUp();
      },
    },
  );

  const run = await runLocally(dependencies, { scheduledTime: new Date().toISOString() }).finally(connections.close);

  expect(run.result.results.map(({ verdict, flaky, attempts }) => [verdict, flaky, attempts?.length])).toEqual([
    ['inconclusive', undefined, undefined],
    ['passed', true, 2],
    ['failed', undefined, 2],
    ['failed', undefined, undefined],
  ]);
  expect(run).toMatchObject({
    standing: 'violated',
    cause: 'late-twice on lab: all-is-well: it was not\nunsafe-once on lab: all-is-well: it was not',
  });
  expect((await alertsOfRun(dependencies.store, run.result.runId)).map(({ title }) => title)).toEqual([
    'FAILED late-twice on lab: all-is-well',
    'FAILED unsafe-once on lab: all-is-well',
    'INCONCLUSIVE late-once on silent',
  ]);
});
