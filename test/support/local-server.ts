import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';

export interface LocalServer {
  /** The end of what it has printed. */
  log(): string;
  /** Such as http://127.0.0.1:40123 */
  endpoint: string;
  stop(): Promise<void>;
}

interface Launch {
  command: string[];
  env?: Record<string, string>;
}

const STARTS = 3;

// The shell ends the server when its input closes, which also happens when the test process is killed.
const TETHER = 'exec 3<&0; "$@" & server=$!; (read _ <&3; kill -9 $server) >/dev/null 2>&1 & wait $server';

async function freePort(): Promise<number> {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** Starts a program on a free loopback port and waits until `readyPath` answers. */
export async function startLocalServer(launch: (port: number) => Launch, readyPath: string): Promise<LocalServer> {
  let log = '';
  // Another process may take the port before the server does.
  for (let start = 0; start < STARTS; start++) {
    const port = await freePort();
    const endpoint = `http://127.0.0.1:${port}`;
    const { command, env } = launch(port);
    const child = spawn('sh', ['-c', TETHER, 'sh', ...command], { env: { ...process.env, ...env } });
    const exited = once(child, 'exit');
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (text) => {
        log = (log + text).slice(-4000);
      });
    }
    const stop = async () => {
      child.stdin.destroy();
      await exited;
    };
    while (child.exitCode === null && child.signalCode === null) {
      const answer = await fetch(endpoint + readyPath).catch(() => undefined);
      await answer?.arrayBuffer();
      if (answer?.ok) return { endpoint, stop, log: () => log };
      await setTimeout(100);
    }
  }
  throw new Error(`${launch(0).command[0]} did not start:\n${log}`);
}

const credentials = { accessKeyId: 'seatrial-test', secretAccessKey: 'seatrial-test' };

/** `clientConfig` for any AWS SDK client, and `env` for a process that should talk to `endpoint` and nothing else. */
export function awsSettings(endpoint: string) {
  return {
    clientConfig: { endpoint, region: 'eu-west-1', credentials: { ...credentials }, forcePathStyle: true },
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_REGION: 'eu-west-1',
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_EC2_METADATA_DISABLED: 'true',
    },
  };
}
