import { controlTasks } from '../lib/workflow/control-tasks.ts';
import { handlerFor } from './runtime/handler.ts';

export const handler = handlerFor(controlTasks);
