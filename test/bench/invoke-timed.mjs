// A cold start, timed from the import of the handler to its first answer.
import { readFileSync } from 'node:fs';

const [file, name] = process.env._HANDLER.split('.');
const event = JSON.parse(process.argv[2]);
const context = { awsRequestId: 'bench', functionName: file, getRemainingTimeInMillis: () => 900_000 };
const [started, before] = [performance.now(), process.cpuUsage()];
const { [name]: handler } = await import(`${process.env.LAMBDA_TASK_ROOT}/${file}.mjs`);
const payload = await handler(event, context).catch((error) => {
  if (!error.message.startsWith('there is no run')) throw error;
});
const [wallMs, { user, system }] = [performance.now() - started, process.cpuUsage(before)];
// getrusage's peak can be the parent's, from before the exec.
const peakMb = Number(/VmHWM:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1]) / 1024;
process.send({ payload, wallMs, cpuMs: (user + system) / 1000, peakMb }, () =>
  process.stdout.write('', () => process.exit()),
);
