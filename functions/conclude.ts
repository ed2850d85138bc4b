import { concludeTasks } from '../lib/run/conclude/tasks.ts';
import { handlerFor } from './runtime/handler.ts';

export const handler = handlerFor(concludeTasks);
