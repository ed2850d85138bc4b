import { removeNodeTasks, stepTasks, upgradeTasks } from '../../lib/tasks/cluster-tasks.ts';
import { concludeTasks } from '../../lib/tasks/conclude-tasks.ts';
import { controlTasks } from '../../lib/tasks/control-tasks.ts';
import { sweepTasks } from '../../lib/tasks/sweep-tasks.ts';

export const TASKS = {
  control: controlTasks,
  step: stepTasks,
  'remove-node': removeNodeTasks,
  upgrade: upgradeTasks,
  conclude: concludeTasks,
  sweep: sweepTasks,
};
