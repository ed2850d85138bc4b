import { judgeTask, storeTask } from '../run/execute/verdict-tasks.ts';
import { planFleet, planTrial, planWave } from '../run/plan/tasks.ts';
import { dispatch } from '../run/task.ts';

/** The tasks that need the store and nothing else. */
export const controlTasks = dispatch({
  'plan-fleet': planFleet,
  'plan-wave': planWave,
  'plan-trial': planTrial,
  judge: judgeTask,
  store: storeTask,
});
