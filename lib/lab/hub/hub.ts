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
import { buildNetwork, relayToApiServer } from './network.ts';
import { createAuthority } from './pki.ts';
import { createRack } from './rack.ts';
import { createServices } from './services.ts';

/** When process 1 exits, the kernel ends every process of the lab, and its mounts and links go with them. */
function endLab(): never {
  process.exit(0);
}

export async function runHub(folder: LabFolder): Promise<void> {
  const [{ keeperPid }, door] = (await once(process, 'message')) as [{ keeperPid: number }, Server];
  relayToApiServer(door);
  const lifeline = await connectTo(folder.ownerSocket);
  lifeline
    .on('error', () => undefined)
    .on('close', endLab)
    .resume();
  // Process 1 gets only the signals that it asks for.
  process.on('SIGTERM', endLab);

  const plan = await readPlan(folder);
  await run(['mount', '-t', 'tmpfs', '-o', 'mode=755', 'tmpfs', folder.state]);
  const [ca] = await Promise.all([createAuthority(folder.state), buildNetwork()]);
  const site = { folder, plan, ca, services: createServices(folder.logs) };
  const controlPlane = await createControlPlane(site);
  const rack = createRack(site, controlPlane.release);

  const describe = (): Description => ({
    port: (door.address() as AddressInfo).port,
    keeperPid,
    admin: controlPlane.admin,
    release: controlPlane.release(),
    nodes: rack.describe(),
    failing: site.services.failing(),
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
      case 'power-on':
        return rack.powerOn(request.node, request.hardware);
      case 'power-off':
        return rack.powerOff(request.node);
      case 'start-kubelet':
        return rack.startKubelet(request.node, request.release);
      case 'stop-kubelet':
        return rack.stopKubelet(request.node);
      case 'import-image':
        return rack.importImage(request.archive);
      case 'exec':
        return capture(request.argv, { timeoutMs: request.timeoutMs });
      case 'detach':
        return void lifeline.off('close', endLab);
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
