import { FUNCTION_NAMES } from '../../lib/run/function-names.ts';
import type { Dependencies } from '../../lib/run/task.ts';
import { localWorkflows } from '../../lib/workflow/local/local-workflows.ts';
import { machinesOf } from '../../lib/workflow/machines.ts';
import { functionPlaceholder, machinePlaceholder } from '../../lib/workflow/states.ts';
import { TASKS } from './all-tasks.ts';

const noUsage = () => ({
  transitions: 0,
  largestPayload: 0,
  functions: {} as Record<string, { invocations: number; ms: number; longestMs: number }>,
  /** Lines of the embedded metric format. */
  metrics: [] as object[],
});
export type Usage = ReturnType<typeof noUsage>;

/** Functions print their metrics, and a benchmark's output is its table. */
function divertMetrics(take: (record: object) => void) {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = (text, ...more) => {
    if (!String(text).startsWith('{"_aws"')) return write(text, ...more);
    take(JSON.parse(text));
    return true;
  };
}

/** The state machines and tasks of a stack in this process, counting what AWS would bill. */
export function metered(dependencies: Dependencies, tasks = TASKS) {
  process.env.SEATRIAL_STACK = dependencies.config.stack.name;
  const { clock, catalogue } = dependencies;
  const executions = new Set<string>();
  let usage = noUsage();
  divertMetrics((record) => usage.metrics.push(record));
  const carry = (payload: unknown) => {
    usage.largestPayload = Math.max(usage.largestPayload, Buffer.byteLength(JSON.stringify(payload) ?? ''));
  };

  async function invoke(name: string, event: unknown) {
    const started = clock.now();
    carry(event);
    try {
      return await tasks[name](event, dependencies);
    } finally {
      const ms = clock.now() - started;
      const { invocations = 0, ms: before = 0, longestMs = 0 } = usage.functions[name] ?? {};
      usage.functions[name] = { invocations: invocations + 1, ms: before + ms, longestMs: Math.max(longestMs, ms) };
    }
  }

  const workflows = localWorkflows({
    clock,
    machines: Object.fromEntries(
      Object.entries(machinesOf(catalogue)).map(([name, each]) => [machinePlaceholder(name), each]),
    ),
    functions: Object.fromEntries(
      FUNCTION_NAMES.map((name) => [functionPlaceholder(name), (event) => invoke(name, event)]),
    ),
    onState(event) {
      const execution = `${event.machine} ${event.execution}`;
      // Its start and its end count too.
      if (!executions.has(execution)) usage.transitions += 2;
      executions.add(execution);
      if (event.phase === 'entered' || event.phase === 'retrying') usage.transitions++;
      if (event.phase === 'exited') carry(event.output);
    },
  });

  return {
    invoke,
    execute: (machine: string, input: object) => workflows.execute(machinePlaceholder(machine), input),
    /** What was used since the last call. */
    take() {
      const taken = usage;
      usage = noUsage();
      return taken;
    },
  };
}
