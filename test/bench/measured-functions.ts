import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { BUNDLING } from '../../infra/bundle.ts';
import { configSchema } from '../../lib/config/config.ts';
import { runResultSchema } from '../../lib/engine/judging/result.ts';
import { runResultKey } from '../../lib/run/conclude/results.ts';
import { FUNCTION_NAMES } from '../../lib/run/function-names.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { readDocument } from '../../lib/store/documents.ts';
import { s3Store } from '../../lib/store/s3-store.ts';
import { localWorkflows } from '../../lib/workflow/local/local-workflows.ts';
import { machinesOf } from '../../lib/workflow/machines.ts';
import { functionPlaceholder, machinePlaceholder } from '../../lib/workflow/states.ts';
import { startMinio } from '../support/minio.ts';

export interface Invoked {
  /** Its step, or else its task. */
  name: string;
  peakMb: number;
  cpuSeconds: number;
}

export const peakOf = (invoked: Invoked[]) => Math.round(Math.max(...invoked.map(({ peakMb }) => peakMb)));
export const cpuOf = (invoked: Invoked[]) => invoked.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0);

/** By default Node sizes its heap. With FUNCTION_MB, it is sized as Lambda does for a function of that memory. */
function heapFlags(megabytes = Number(process.env.FUNCTION_MB)) {
  const young = Math.floor(megabytes / 10);
  return megabytes ? [`--max-semi-space-size=${young >> 1}`, `--max-old-space-size=${megabytes - young}`] : [];
}

/** Runs the real workflows on bundled functions and an S3 server. As in Lambda, a process has one invocation at a time, and is reused. */
export async function startFunctions() {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const dir = await mkdtemp(join(tmpdir(), 'seatrial-bench-'));
  const entryPoints = ['function-process.ts', 'etcd-writer.ts'].map((file) =>
    fileURLToPath(new URL(file, import.meta.url)),
  );
  await build({ ...BUNDLING, entryPoints, outdir: dir });
  await writeFile(join(dir, 'scenarios.json'), '[]');
  const minio = await startMinio(['bench']);
  let stores = 0;

  /** From cold, on an empty store. */
  async function measure<T>(cluster: object, work: (stack) => Promise<T>) {
    const config = configSchema.parse({ clusters: [{ name: 'large', ...cluster }] });
    await writeFile(join(dir, 'config.json'), JSON.stringify(config));
    const prefix = `store-${++stores}`;
    const store = s3Store({ bucket: 'bench', prefix, client: minio.client });
    const env = { ...process.env, ...minio.env, LAMBDA_TASK_ROOT: dir, SEATRIAL_STORE: `s3://bench/${prefix}` };
    const execArgv = heapFlags();
    const all: ChildProcess[] = [];
    const idle = new Map<string, ChildProcess[]>();
    const invoked: Invoked[] = [];
    let payloadBytes = 0;
    let runId: string;

    function weigh(payload: unknown) {
      payloadBytes = Math.max(payloadBytes, Buffer.byteLength(JSON.stringify(payload) ?? ''));
    }

    function coldStart(name: string) {
      const child = fork(join(dir, 'function-process.mjs'), [name], { env, execArgv, stdio: [0, 'ignore', 2, 'ipc'] });
      child.on('exit', (code, signal) => {
        if (code !== 0) throw new Error(`The ${name} function ended with ${signal ?? code}`);
      });
      all.push(child);
      return child;
    }

    async function invoke(name: string, event) {
      const child = idle.get(name)?.pop() ?? coldStart(name);
      child.send(event);
      const [{ answer, error, peakMb, cpuSeconds }] = await once(child, 'message');
      idle.set(name, [...(idle.get(name) ?? []), child]);
      invoked.push({ name: event.step ?? event.task, peakMb, cpuSeconds });
      console.error(`  ${peakMb.toFixed(0)} MB, ${cpuSeconds.toFixed(1)} s: ${invoked.at(-1).name}`, error ?? '');
      [event, answer].forEach(weigh);
      if (error) throw Object.assign(new Error(), error);
      if (name === 'conclude') runId = answer.runId;
      return answer;
    }

    async function run(machine: string, input: object, onEnter?: (state: string) => void) {
      const machines = Object.entries(machinesOf(builtInScenarios));
      const workflows = localWorkflows({
        machines: Object.fromEntries(machines.map(([name, each]) => [machinePlaceholder(name), each])),
        functions: Object.fromEntries(
          FUNCTION_NAMES.map((name) => [functionPlaceholder(name), (event) => invoke(name, event)]),
        ),
        onState(event) {
          if (event.phase === 'exited') weigh(event.output);
          if (event.phase !== 'entered') return;
          weigh(event.input);
          onEnter?.(event.state);
        },
      });
      const execution = await workflows.execute(machinePlaceholder(machine), input);
      if (!runId) throw new Error(`${machine} left no result: ${JSON.stringify(execution)}`);
      return readDocument(store, runResultKey(runId), runResultSchema);
    }

    try {
      const outcome = await work({ run, invoke, store });
      return { outcome, invoked, payloadBytes };
    } finally {
      await Promise.all(all.map((child) => Promise.all([once(child, 'exit'), child.disconnect()])));
    }
  }

  return { dir, measure, stop: () => minio.stop().then(() => rm(dir, { recursive: true })) };
}
