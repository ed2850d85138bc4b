import { planFleet, planTrial, planWave } from './plan-tasks.ts';
import { dispatch } from './task.ts';
import { judgeTask, storeTask } from './verdict-tasks.ts';

/** The tasks that need the store and nothing else. */
export const controlTasks = dispatch({
  'plan-fleet': planFleet,
  'plan-wave': planWave,
  'plan-trial': planTrial,
  judge: judgeTask,
  store: storeTask,
});
