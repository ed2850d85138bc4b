import { concludeTasks } from '../lib/tasks/conclude-tasks.ts';
import { handlerFor } from './runtime/handler.ts';

export const handler = handlerFor(concludeTasks);
