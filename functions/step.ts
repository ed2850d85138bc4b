import { stepTasks } from '../lib/workflow/cluster-tasks.ts';
import { CLUSTER_ACCESS } from './runtime/cluster-access.ts';
import { handlerFor } from './runtime/handler.ts';

export const handler = handlerFor(stepTasks, CLUSTER_ACCESS);
