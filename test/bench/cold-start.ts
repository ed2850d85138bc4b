import { fork } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { awsSettings } from '../support/local-server.ts';
import { node24 } from '../support/stack/runtime-client.ts';

const INVOKE_TIMED = fileURLToPath(new URL('invoke-timed.mjs', import.meta.url));
const execPath = await node24();

export interface ColdStart {
  /** The function's properties in the template. */
  properties: { Handler: string; MemorySize: number; Environment: { Variables: object } };
  /** Where its package is unpacked. */
  folder: string;
  /** Its one AWS endpoint. */
  endpoint: string;
  event: object;
}

/** One invocation in a fresh process of Lambda's Node, with a heap no larger than the function's memory. */
export async function coldStart({ properties, folder, endpoint, event }: ColdStart) {
  const { Handler, MemorySize, Environment } = properties;
  const env = { ...Environment.Variables, ...awsSettings(endpoint).env, LAMBDA_TASK_ROOT: folder, _HANDLER: Handler };
  const execArgv = [`--max-old-space-size=${Math.floor(MemorySize * 0.9)}`];
  const child = fork(INVOKE_TIMED, [JSON.stringify(event)], { execPath, execArgv, env, silent: true });
  let answer;
  child.on('message', (message) => (answer = message));
  const [log, errors] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (!answer) throw new Error(`${Handler} gave no answer: ${errors}`);
  return { ...answer, log: log.split('\n') };
}
