import { join } from 'node:path';
import { condaEnv } from './conda.ts';
import { awsSettings, startLocalServer } from './local-server.ts';

const PACKAGES = ['moto=5.1.22', 'flask-cors', 'antlr4-python3-runtime', 'jsonpath-ng'];

export const motoPython = async () => join(await condaEnv('moto', PACKAGES), 'bin/python');

/** moto's stand-ins for AWS services on loopback. `env` goes to the server. */
export async function startMoto(env: Record<string, string> = {}) {
  const python = await motoPython();
  const server = await startLocalServer(
    (port) => ({
      command: [python, '-m', 'moto.server', '--host', '127.0.0.1', '--port', String(port)],
      env: { ...awsSettings(`http://127.0.0.1:${port}`).env, ...env },
    }),
    '/moto-api/data.json',
  );
  return {
    ...server,
    ...awsSettings(server.endpoint),
    /** Forgets every resource. */
    reset: async () => void (await fetch(`${server.endpoint}/moto-api/reset`, { method: 'POST' })),
  };
}
