import { controlTasks } from '../lib/tasks/control-tasks.ts';
import { handlerFor } from './runtime/handler.ts';

export const handler = handlerFor(controlTasks);
