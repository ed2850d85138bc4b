import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy, { type MiddlewareObj, type MiddyfiedHandler } from '@middy/core';
import type { Context } from 'aws-lambda';
import { keepHeapLean } from '../../lib/base/lean-heap.ts';
import type { Dependencies, Task } from '../../lib/run/task.ts';
import { loadDependencies, NO_REACH, type Reach } from './dependencies.ts';
import { logger, logTask } from './logging.ts';

export type Handler = MiddyfiedHandler<unknown, unknown, Error, Context>;

/** Tasks check their own events, so that the command line refuses the same input in the same words. */
export function handlerFor(tasks: Task, reach: Reach = NO_REACH, ...first: MiddlewareObj[]): Handler {
  let dependencies: Dependencies | undefined;
  // Middy's early timeout would answer while the task runs on, to thaw beside its own retry. Lambda's ends the process.
  return middy<unknown, unknown>({ timeoutEarlyInMillis: 0 })
    .use(first)
    .use(injectLambdaContext(logger, { logEvent: false, resetKeys: true }))
    .use(logTask())
    .handler(async (event) => {
      if (!dependencies) {
        dependencies = await loadDependencies(reach);
        // Only now: once a flag has changed, V8 refuses the cached code of Node's own modules.
        keepHeapLean();
      }
      return tasks(event, dependencies);
    });
}
