import { randomUUID } from 'node:crypto';
import { copyFile, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Description, Hardware, Release } from '../protocol.ts';
import type { Finished } from '../subprocess.ts';
import type { HubContext, Machine } from './context.ts';
import { kubeProxyFlags } from './kube-proxy.ts';
import { powerOnNamespaces } from './namespace-machine.ts';
import { type NodeNetwork, nodeNetwork } from './network.ts';
import { powerOnVm } from './vm-machine.ts';

const SLOTS = 240;

/** The lab's machines, by node name. */
export interface Machines {
  /** Does nothing to a machine that is on. */
  powerOn(name: string, hardware: Hardware): Promise<void>;
  powerOff(name: string): Promise<void>;
  /**
   * With no release: the one that it ran before, or on a new machine the control plane's. A release that is new to the
   * machine also replaces its kube-proxy.
   */
  startKubelet(name: string, release?: Release): Promise<void>;
  stopKubelet(name: string): Promise<void>;
  /** Does nothing to a kube-proxy that is running. */
  startKubeProxy(name: string): Promise<void>;
  stopKubeProxy(name: string): Promise<void>;
  shell(name: string, script: string): Promise<Finished>;
  /** Into every machine that is on, and every later one. */
  importImage(archive: string): Promise<void>;
  describe(): Description['nodes'];
}

interface PoweredOn {
  machine: Machine;
  release?: Release;
  kubelet: 'running' | 'stopped';
  kubeProxy: 'running' | 'stopped';
}

interface Slot {
  net: NodeNetwork;
  on?: PoweredOn | undefined;
  /** Operations on one machine run one at a time, whichever process asks. */
  queue: Promise<unknown>;
}

export function createMachines(context: HubContext, controlPlaneRelease: () => Release): Machines {
  const slots = new Map<string, Slot>();
  const images: string[] = [];
  const diskOf = (name: string): string => join(context.folder.state, 'nodes', name);

  function enqueue<T>(name: string, action: (slot: Slot) => Promise<T>): Promise<T> {
    const slot = slots.get(name);
    if (!slot) throw new Error(`the lab has no node ${name}; it has ${[...slots.keys()].join(', ') || 'none'}`);
    const done = slot.queue.then(() => action(slot));
    slot.queue = done.catch(() => undefined);
    return done;
  }

  function whileOn<T>(name: string, action: (on: PoweredOn) => Promise<T>): Promise<T> {
    return enqueue(name, ({ on }) => (on ? action(on) : Promise.reject(new Error(`${name} is powered off`))));
  }

  async function replaceKubeProxy(name: string, on: PoweredOn): Promise<void> {
    const { network } = context.plan;
    if (!network || !on.release) return;
    await on.machine.startKubeProxy(on.release, kubeProxyFlags(name, network.proxyMode));
    on.kubeProxy = 'running';
  }

  return {
    powerOn(name, hardware) {
      if (!slots.has(name)) {
        if (slots.size === SLOTS) throw new Error(`the lab has addresses for only ${SLOTS} node names`);
        slots.set(name, { net: nodeNetwork(slots.size + 1), queue: Promise.resolve() });
      }
      return enqueue(name, async (slot) => {
        if (slot.on) return;
        const node = { name, net: slot.net, disk: diskOf(name) };
        await rm(node.disk, { recursive: true, force: true });
        await mkdir(node.disk, { recursive: true });
        const machine = await (hardware.kind === 'vm'
          ? powerOnVm(context, node, hardware.files)
          : powerOnNamespaces(context, node));
        slot.on = { machine, kubelet: 'stopped', kubeProxy: 'stopped' };
        for (const archive of images) await machine.importImage(archive);
      });
    },
    powerOff: (name) =>
      enqueue(name, async (slot) => {
        await slot.on?.machine.powerOff();
        slot.on = undefined;
        await rm(diskOf(name), { recursive: true, force: true });
      }),
    startKubelet: (name, release) =>
      whileOn(name, async (on) => {
        const previous = on.release;
        on.release = release ?? on.release ?? controlPlaneRelease();
        await on.machine.startKubelet(on.release);
        on.kubelet = 'running';
        if (on.release.version !== previous?.version) await replaceKubeProxy(name, on);
      }),
    stopKubelet: (name) =>
      enqueue(name, async ({ on }) => {
        if (!on) return;
        await on.machine.stopKubelet();
        on.kubelet = 'stopped';
      }),
    startKubeProxy: (name) =>
      whileOn(name, async (on) => {
        if (on.kubeProxy === 'stopped') await replaceKubeProxy(name, on);
      }),
    stopKubeProxy: (name) =>
      whileOn(name, async (on) => {
        await on.machine.stopKubeProxy();
        on.kubeProxy = 'stopped';
      }),
    shell: (name, script) => whileOn(name, ({ machine }) => machine.shell(script)),
    async importImage(archive) {
      const copy = join(context.folder.state, `image-${randomUUID()}.tar`);
      await copyFile(archive, copy);
      await Promise.all([...slots.keys()].map((id) => enqueue(id, async ({ on }) => on?.machine.importImage(copy))));
      images.push(copy);
    },
    describe: () =>
      [...slots].map(([name, { on, net }]) => ({
        name,
        power: on ? 'on' : 'off',
        kubelet: on?.kubelet ?? 'stopped',
        kubeProxy: on?.kubeProxy ?? 'stopped',
        podRange: net.podRange,
      })),
  };
}
