import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { type LabFolder, logTail, readPlan } from '../lab-folder.ts';

/**
 * Starts the hub in new namespaces and a new session, out of reach of the terminal's signals.
 *
 * The lab's network has no link to the machine's. The only way in is a loopback socket, opened here and handed to the
 * hub over a Unix socket: a socket stays in the network in which it was made.
 */
export async function enterNamespaces(folder: LabFolder): Promise<void> {
  const plan = await readPlan(folder);
  const apiListener = createServer();
  await once(apiListener.listen(0, '127.0.0.1'), 'listening');

  // Under sudo the user must still be able to read the logs.
  process.umask(0o022);
  const log = openSync(join(folder.logs, 'hub.log'), 'a');
  const namespaces = ['--net', '--mount', '--pid', '--ipc', '--fork', '--mount-proc', '--kill-child'];
  const keeper = spawn('unshare', [...namespaces, process.execPath, process.argv[1] ?? '', 'hub', folder.dir], {
    cwd: '/',
    detached: true,
    // The user's proxy settings and credentials are of no use inside the lab.
    env: { PATH: `${join(plan.tools, 'bin')}:/usr/sbin:/usr/bin:/sbin:/bin:${process.env.PATH}` },
    stdio: ['ignore', log, log, 'ipc'],
  });
  keeper.send({ keeperPid: keeper.pid }, apiListener, () => apiListener.close());

  const listening = await Promise.race([
    once(keeper, 'message').then(() => true),
    once(keeper, 'exit').then(() => false),
  ]);
  if (!listening) throw new Error(await logTail(folder, 'hub'));
  keeper.disconnect();
  keeper.unref();
}
