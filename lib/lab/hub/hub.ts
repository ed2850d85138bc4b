import { once } from 'node:events';
import { statSync } from 'node:fs';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { messageOf } from '../../base/errors.ts';
import { type LabFolder, readPlan } from '../lab-folder.ts';
import { type Description, type Request, requestSchema } from '../protocol.ts';
import { connectTo, listenAt } from '../sockets.ts';
import { capture, run } from '../subprocess.ts';
import { createControlPlane } from './control-plane.ts';
import { createMachines } from './machines.ts';
import { buildNetwork, relayToApiServer } from './network.ts';
import { createAuthority } from './pki.ts';
import { createSupervisor } from './supervisor.ts';

/** When process 1 exits, the kernel ends every process of the lab, and its mounts and links go with them. */
function endLab(): never {
  process.exit(0);
}

export async function runHub(folder: LabFolder): Promise<void> {
  const [{ keeperPid }, apiListener] = (await once(process, 'message')) as [{ keeperPid: number }, Server];
  relayToApiServer(apiListener);
  const owner = await connectTo(folder.ownerSocket);
  owner
    .on('error', () => undefined)
    .on('close', endLab)
    .resume();
  // Process 1 gets only the signals that it asks for.
  process.on('SIGTERM', endLab);

  const plan = await readPlan(folder);
  await run(['mount', '-t', 'tmpfs', '-o', 'mode=755', 'tmpfs', folder.state]);
  const [ca] = await Promise.all([createAuthority(folder.state), buildNetwork()]);
  const context = { folder, plan, ca, supervisor: createSupervisor(folder.logs) };
  const controlPlane = await createControlPlane(context);
  const machines = createMachines(context, controlPlane.release);

  const describe = (): Description => ({
    port: (apiListener.address() as AddressInfo).port,
    keeperPid,
    admin: controlPlane.admin,
    release: controlPlane.release(),
    nodes: machines.describe(),
    failing: context.supervisor.failing(),
  });

  function perform(request: Request): unknown {
    switch (request.do) {
      case 'describe':
        return describe();
      case 'start-api-server':
        return controlPlane.startApiServer(request.release);
      case 'start-controller-manager':
        return controlPlane.startControllerManager(request.flags);
      case 'start-scheduler':
        return controlPlane.startScheduler();
      case 'stop-scheduler':
        return controlPlane.stopScheduler();
      case 'power-on':
        return machines.powerOn(request.node, request.hardware);
      case 'power-off':
        return machines.powerOff(request.node);
      case 'start-kubelet':
        return machines.startKubelet(request.node, request.release);
      case 'stop-kubelet':
        return machines.stopKubelet(request.node);
      case 'start-kube-proxy':
        return machines.startKubeProxy(request.node);
      case 'stop-kube-proxy':
        return machines.stopKubeProxy(request.node);
      case 'shell':
        return machines.shell(request.node, request.script);
      case 'import-image':
        return machines.importImage(request.archive);
      case 'exec':
        return capture(request.argv, { timeoutMs: request.timeoutMs });
      case 'detach':
        return void owner.off('close', endLab);
      case 'stop':
        return endLab();
    }
  }

  await listenAt(
    createServer((socket) => serve(socket, perform)),
    folder.controlSocket,
  );
  // Once its folder is deleted, nobody could ask this lab to stop.
  const { ino } = statSync(folder.controlSocket);
  setInterval(() => statSync(folder.controlSocket, { throwIfNoEntry: false })?.ino === ino || endLab(), 1000);
  process.send?.('listening');
}

/** One line of JSON in, one out. */
function serve(socket: Socket, perform: (request: Request) => unknown): void {
  createInterface(socket)
    .on('error', () => socket.destroy())
    .once('line', async (line) => {
      try {
        socket.end(JSON.stringify({ value: (await perform(requestSchema.parse(JSON.parse(line)))) ?? null }));
      } catch (error) {
        socket.end(JSON.stringify({ error: messageOf(error) }));
      }
    });
  socket.on('error', () => undefined);
}
