import { expect, test } from 'vitest';
import { ageContainers } from '../../lib/kit/kubelet/restart-steps.ts';
import { markingRun } from '../support/marking-run.ts';
import { loadMine, sourceWith } from '../support/own-scenarios.ts';

/** The node's clock is years behind ours, so by `startedAt` every container is old. */
function runWith(containerAt) {
  const clock = { time: 0, now: () => clock.time };
  const podWith = (containerID) => ({
    spec: { nodeName: 'node-1' },
    status: { containerStatuses: [{ containerID, state: { running: { startedAt: '1960-01-01T00:00:00Z' } } }] },
  });
  return markingRun(
    { 'restarted-node': { name: 'node-1' } },
    {
      clock,
      providers: { hook: () => ({}) },
      objects: () => [podWith(containerAt(clock.time))],
      async hold({ since, within }) {
        clock.time = Math.max(clock.time, since.at + within);
      },
    },
  );
}

test.for([
  ['that keeps running is waited for once', () => 'a', 12_000],
  ['that restarts meanwhile is waited for anew', (time) => (time === 0 ? 'a' : 'b'), 24_000],
  ['in a crash loop is not waited for without end', (time) => `at ${time}`, 36_000],
])('before a kubelet restart, a container %s, however often the step runs', async ([, containerAt, waited]) => {
  const run = runWith(containerAt);
  await ageContainers(run);
  await ageContainers(run);
  expect(run.clock.now()).toBe(waited);
});

test("restartSteps lets a user's containers pass 10 s before its disruption", async () => {
  const { scenario } = await loadMine({
    'mine.ts': sourceWith(`needs: { allow: ['restart'] },
    steps: () => s.restartSteps({ labels: {}, count: 1 }, { within: 1000, hold: 0 }),`),
  });
  const steps = scenario.steps({});
  const run = runWith(() => 'a');
  const restart = steps.findIndex(({ role }) => role === 'disrupt');
  for (const step of steps.slice(0, restart)) await step.act(run);
  expect(run.clock.now()).toBeGreaterThan(10_000);
});
