import { removeNodeTasks } from '../lib/workflow/cluster-tasks.ts';
import { handlerFor } from './runtime/handler.ts';
import { CLUSTER_REACH } from './runtime/reach.ts';

export const handler = handlerFor(removeNodeTasks, CLUSTER_REACH);
