import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy, { type MiddlewareObj, type MiddyfiedHandler } from '@middy/core';
import { keepHeapLean } from '../../lib/base/lean-heap.ts';
import type { Dependencies, Task } from '../../lib/run/task.ts';
import { type ClusterDependencies, loadDependencies, NO_CLUSTER_ACCESS } from './dependencies.ts';
import { logger, logTask } from './logging.ts';

/** Tasks check their own events, so that the command line refuses the same input in the same words. */
export function handlerFor(
  tasks: Task,
  access: ClusterDependencies = NO_CLUSTER_ACCESS,
  ...first: MiddlewareObj[]
): MiddyfiedHandler {
  let dependencies: Dependencies | undefined;
  // With Middy's early timeout the task would be frozen, and resume beside its own retry. Lambda's ends the process.
  return middy<unknown, unknown>({ timeoutEarlyInMillis: 0 })
    .use(first)
    .use(injectLambdaContext(logger, { logEvent: false, resetKeys: true }))
    .use(logTask())
    .handler(async (event) => {
      if (!dependencies) {
        dependencies = await loadDependencies(access);
        // Only now: once a flag has changed, V8 refuses the cached code of Node's own modules.
        keepHeapLean();
      }
      return tasks(event, dependencies);
    });
}
