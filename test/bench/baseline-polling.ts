import { systemClock } from '../../lib/base/clock.ts';
import { MINUTE, SECOND } from '../../lib/base/duration.ts';
import { evict } from '../../lib/kubernetes/client/evictions.ts';
import { runningPods } from '../../lib/kubernetes/client/kubelet.ts';
import { BUDGETS, NAMESPACES, PODS, REPLICATION_CONTROLLERS } from '../../lib/kubernetes/objects/kinds.ts';
import { isReady } from '../../lib/kubernetes/objects/pod-state.ts';
import { targetOf } from '../../lib/kubernetes/objects/target.ts';
import { objectsOf } from './baseline-objects.ts';
import type { Bench } from './lab-work.ts';

/** With `everyMs`, that replaces each interval. */
function pollers(everyMs?: number) {
  /** Go's `wait.PollImmediate`. */
  async function pollImmediate(seconds: number, check: () => Promise<boolean>): Promise<void> {
    const [started, interval] = [Date.now(), everyMs ?? seconds * SECOND];
    for (let due = started + interval; !(await check()); due += interval) {
      if (due > started + 5 * MINUTE) throw new Error(`this never came true: ${check}`);
      await systemClock.sleep(due - Date.now());
    }
  }

  /** Go's `wait.Poll`, which waits before its first look. */
  async function poll(seconds: number, check: () => Promise<boolean>): Promise<void> {
    await systemClock.sleep(everyMs ?? seconds * SECOND);
    await pollImmediate(seconds, check);
  }
  return { poll, pollImmediate };
}

/** How long the steps take at the source tests' intervals: in this process, with our client and no rate limit. */
export async function timePolling(scenario: string, bench: Bench, everyMs?: number): Promise<number> {
  const { poll, pollImmediate } = pollers(everyMs);
  const { cluster, nodes } = bench;
  const { namespace, home, workload, budget } = objectsOf(scenario, bench);
  const createAll = (resource) => Promise.all(workload.map((each) => cluster.create(resource, each)));
  const pods = async () => (await cluster.list(PODS, { namespace })).items;
  const status = async () => (await cluster.get(BUDGETS, budget.metadata))?.status;
  const areReady = (count: number) => async () => (await pods()).filter(isReady).length === count;
  const areLeft = (count: number) => async () => (await pods()).length === count;
  const outcomeOf = async (pod) => (await evict(cluster, targetOf(pod), 30)).outcome;
  const insist = (pod) => pollImmediate(5, async () => (await outcomeOf(pod)) === 'accepted');
  const kubeletsList = (count: number) => async () =>
    (await Promise.all(nodes.map((node) => runningPods(cluster, node, namespace)))).flat().length === count;

  async function protect(healthy: number): Promise<void> {
    await cluster.create(BUDGETS, budget);
    await pollImmediate(2, async () => (await status())?.currentHealthy === healthy);
  }

  const steps = {
    async 'concurrent-evictions'() {
      const created = await createAll(PODS);
      await pollImmediate(2, areReady(10));
      await protect(10);
      await Promise.all(created.map(insist));
      await pollImmediate(2, areLeft(0));
    },
    async 'terminal-pod-eviction'() {
      const [finished, ready] = await createAll(PODS);
      await pollImmediate(2, async () => {
        const [first, second] = await pods();
        return first.status?.phase === 'Succeeded' && isReady(second);
      });
      await protect(1);
      await insist(finished);
      if ((await outcomeOf(ready)) !== 'budget-spent') throw new Error('the ready pod was not protected');
      await pollImmediate(2, areLeft(1));
      if ((await status())?.disruptedPods) throw new Error('the budget was charged');
    },
    async 'kubelet-pod-cleanup'() {
      const controllers = await createAll(REPLICATION_CONTROLLERS);
      // The interval of the framework's RunRC.
      await poll(10, areReady(10 * nodes.length));
      await poll(1, kubeletsList(10 * nodes.length));
      await Promise.all(controllers.map((each) => cluster.delete(REPLICATION_CONTROLLERS, targetOf(each))));
      await poll(1, async () => (await kubeletsList(0)()) && areLeft(0)());
    },
  };
  const started = performance.now();
  await cluster.create(NAMESPACES, home);
  await steps[scenario]();
  return performance.now() - started;
}
