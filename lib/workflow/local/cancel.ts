import { setMaxListeners } from 'node:events';

/**
 * Gives `work` a signal of its own, which aborts with `parent` and when the work ends. Settles at once on abort, as on
 * AWS, where a function in flight goes on but nobody waits for it.
 */
export async function scoped<T>(
  parent: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  parent?.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  setMaxListeners(0, signal);
  const follow = (): void => controller.abort(parent?.reason);
  parent?.addEventListener('abort', follow);
  try {
    return await new Promise<T>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason));
      work(signal).then(resolve, reject);
    });
  } finally {
    parent?.removeEventListener('abort', follow);
    controller.abort();
  }
}
