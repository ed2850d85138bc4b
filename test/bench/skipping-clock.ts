import { setImmediate } from 'node:timers/promises';
import { type Clock, systemClock } from '../../lib/base/clock.ts';

/** The real clock, except that `skipTo` jumps from one sleeper to the next whenever no request is under way. */
export function skippingClock() {
  const sleepers = new Set<{ until: number; wake(): void }>();
  const underWay = new Set<Promise<unknown>>();
  let skippedMs = 0;
  const now = () => Date.now() + skippedMs;

  const clock: Clock = {
    now,
    async sleep(ms, signal) {
      const woken = new AbortController();
      const sleeper = { until: now() + ms, wake: () => woken.abort() };
      if (signal?.aborted) return;
      signal?.addEventListener('abort', sleeper.wake);
      sleepers.add(sleeper);
      await systemClock.sleep(ms, woken.signal);
      sleepers.delete(sleeper);
      signal?.removeEventListener('abort', sleeper.wake);
    },
  };

  return {
    clock,
    /** Time is not skipped while a call to one of its methods waits for its answer. */
    minding<T extends object>(client: T): T {
      const minded = (answer) => {
        if (!(answer instanceof Promise)) return answer;
        underWay.add(answer);
        return answer.finally(() => underWay.delete(answer));
      };
      const methods = Object.entries(client).filter(([, method]) => typeof method === 'function');
      return {
        ...client,
        ...Object.fromEntries(methods.map(([name, call]) => [name, (...args) => minded(call(...args))])),
      };
    },
    async skipTo(time: number, stop: AbortSignal) {
      while (now() < time && !stop.aborted) {
        await Promise.allSettled(underWay);
        await setImmediate();
        if (underWay.size > 0 || sleepers.size === 0) continue;
        skippedMs += Math.max(0, Math.min(time, ...[...sleepers].map(({ until }) => until)) - now());
        for (const sleeper of sleepers) if (sleeper.until <= now()) sleeper.wake();
      }
    },
  };
}
