import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { condaEnv } from '../conda.ts';

const CLIENT = 'aws-lambda-ric@4.0.2';

const INSTALL = `
[ -e "$1/.complete" ] && exit 0
rm -rf "$1"; mkdir "$1"; cd "$1"
echo '{ "private": true }' > package.json
npm install --no-audit --no-fund --loglevel=error "$2"
test -f node_modules/aws-lambda-ric/rapid-client.node
touch .complete`;

/** The Node that the functions run on. */
export async function node24() {
  return join(await condaEnv('node', ['nodejs=24']), 'bin/node');
}

/** AWS's own runtime interface client. It is compiled once, which needs make and g++. */
export async function installRuntimeClient() {
  const prefix = await condaEnv('node', ['nodejs=24']);
  const hasCmake = await promisify(execFile)('cmake', ['--version']).catch(() => undefined);
  const cmake = hasCmake ? [] : [join(await condaEnv('cmake', ['cmake']), 'bin')];
  const folder = `${prefix}-${CLIENT}`;
  const env = {
    ...process.env,
    PATH: [join(prefix, 'bin'), process.env.PATH, ...cmake].join(delimiter),
    npm_config_nodedir: prefix,
    npm_config_local_prefix: folder,
    CPLUS_INCLUDE_PATH: join(prefix, 'include'),
    // Its own speed does not matter here, and the compiler's does.
    CFLAGS: '-O0',
  };
  await promisify(execFile)('flock', [`${folder}.lock`, 'sh', '-ec', INSTALL, 'sh', folder, CLIENT], { env });
  return join(folder, 'node_modules/aws-lambda-ric/index.mjs');
}

/** One warm process of a function under that client, fed through Lambda's Runtime API. */
export async function startRuntime(client: string, arn: string, env: Record<string, string>) {
  let polled = deferred();
  let answered = deferred();
  const server = createServer(async (request, response) => {
    if (request.url?.endsWith('/invocation/next')) return polled.resolve(response);
    const payload = JSON.parse(await text(request));
    response.writeHead(202).end('{}');
    answered.resolve({ failed: request.url?.endsWith('/error'), payload });
  });
  // The connection is idle while the function works. An answer sent just as it is closed is lost, and not sent again.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const child = spawn(await node24(), [client], {
    cwd: env.LAMBDA_TASK_ROOT,
    env: { ...env, AWS_LAMBDA_RUNTIME_API: `127.0.0.1:${server.address().port}` },
  });
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (log += chunk));
  const exited = once(child, 'close');
  const unlessDead = (promise) => Promise.race([promise, exited.then(() => Promise.reject(new Error(log)))]);
  let requests = 0;
  return {
    log: () => log,
    /** One at a time, as on Lambda. */
    async invoke(event: unknown) {
      const poll = await unlessDead(polled.promise);
      [polled, answered] = [deferred(), deferred()];
      poll.writeHead(200, {
        'Lambda-Runtime-Aws-Request-Id': `request-${++requests}`,
        'Lambda-Runtime-Deadline-Ms': Date.now() + 900_000,
        'Lambda-Runtime-Invoked-Function-Arn': arn,
        'Content-Type': 'application/json',
      });
      poll.end(JSON.stringify(event));
      return unlessDead(answered.promise);
    },
    async stop() {
      child.kill('SIGKILL');
      await exited;
      server.closeAllConnections();
      server.close();
    },
  };
}

function deferred() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}
