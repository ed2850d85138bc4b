import { concludeTasks } from '../../lib/run/conclude/tasks.ts';
import { sweepTasks } from '../../lib/sweep/tasks.ts';
import { removeNodeTasks, stepTasks, upgradeTasks } from '../../lib/workflow/cluster-tasks.ts';
import { controlTasks } from '../../lib/workflow/control-tasks.ts';

export const TASKS = {
  control: controlTasks,
  step: stepTasks,
  'remove-node': removeNodeTasks,
  upgrade: upgradeTasks,
  conclude: concludeTasks,
  sweep: sweepTasks,
};
