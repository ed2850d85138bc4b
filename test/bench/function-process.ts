// Stands for one Lambda function, and says what each invocation cost. It differs from a deployed one in that it reads
// a kubeconfig file and may run shell hooks, and in that it holds the tasks of all the functions.
import { readFileSync, writeFileSync } from 'node:fs';
import { handlerFor } from '../../functions/runtime/handler.ts';
import { systemClock } from '../../lib/base/clock.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import { TASKS } from './all-tasks.ts';

const tasks = TASKS[process.argv[2]];

const handler = handlerFor((event, dependencies) => tasks(event, { ...dependencies, origin: 'terminal' }), {
  connect: openConnections(systemClock).connect,
  providers: (cluster) => providersFor(cluster, 'terminal'),
});

/** `maxRSS` would start from the size of the process that forked this one. */
const peakMb = () => (Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]) * 1024) / 1e6;
const RESET_PEAK = '5';

let counted = { user: 0, system: 0 };
process.on('disconnect', () => process.exit());
process.on('message', async (event) => {
  const outcome = await handler(event, {} as never).then(
    (answer) => ({ answer }),
    ({ name, message }) => ({ error: { name, message } }),
  );
  const { user, system } = process.cpuUsage(counted);
  counted = process.cpuUsage();
  process.send({ ...outcome, peakMb: peakMb(), cpuSeconds: (user + system) / 1e6 });
  writeFileSync('/proc/self/clear_refs', RESET_PEAK);
});
