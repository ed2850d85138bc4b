import { cleanUpTask, closeTask, evidenceTask, stepTask } from '../run/execute/step-tasks.ts';
import { dispatch } from '../run/task.ts';

/** The tasks that reach into clusters and need no AWS rights over their machines. */
export const stepTasks = dispatch({
  step: stepTask('step'),
  close: closeTask,
  evidence: evidenceTask,
  'clean-up': cleanUpTask,
  doctor: async (event, dependencies) => (await import('../doctor/tasks.ts')).doctorTask(event, dependencies),
});
export const removeNodeTasks = dispatch({ step: stepTask('remove-node') });
export const upgradeTasks = dispatch({ step: stepTask('upgrade') });
