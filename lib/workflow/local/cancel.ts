import { setMaxListeners } from 'node:events';

const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * Gives `work` a signal of its own, which aborts with `parent`, with `timeout.error` when its time is up, and when the
 * work ends. Settles at once on abort, as on AWS, where a function in flight goes on but nobody waits for it.
 *
 * The timer is real: on an injected clock that skips ahead, every timeout would win its race.
 */
export async function scoped<T>(
  parent: AbortSignal | undefined,
  timeout: { ms: number; error: Error } | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent?.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const follow = (): void => controller.abort(parent?.reason);
  parent?.addEventListener('abort', follow);
  const timer = timeout && setTimeout(() => controller.abort(timeout.error), Math.min(timeout.ms, MAX_TIMER_MS));
  try {
    return await new Promise<T>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      work(signal).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    parent?.removeEventListener('abort', follow);
    controller.abort();
  }
}
