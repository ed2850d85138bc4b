import { randomUUID } from 'node:crypto';
import { copyFile, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Description, Hardware, Release } from '../protocol.ts';
import { powerOnNamespaces } from './namespace-machine.ts';
import { type Port, portAt } from './network.ts';
import type { Machine, Site } from './site.ts';
import { powerOnVm } from './vm-machine.ts';

const SLOTS = 240;

/** The lab's machines, by node name. */
export interface Rack {
  /** Does nothing to a machine that is on. */
  powerOn(name: string, hardware: Hardware): Promise<void>;
  powerOff(name: string): Promise<void>;
  /** With no release: the one that it ran before, or on a new machine the control plane's. */
  startKubelet(name: string, release?: Release): Promise<void>;
  stopKubelet(name: string): Promise<void>;
  /** Into every machine that is on, and every later one. */
  importImage(archive: string): Promise<void>;
  describe(): Description['nodes'];
}

interface Slot {
  port: Port;
  on?: { machine: Machine; release?: Release; kubelet: 'running' | 'stopped' } | undefined;
  /** Deeds on one machine happen in turn, whoever asks. */
  queue: Promise<unknown>;
}

export function createRack(site: Site, controlPlaneRelease: () => Release): Rack {
  const slots = new Map<string, Slot>();
  const images: string[] = [];
  const diskOf = (name: string): string => join(site.folder.state, 'nodes', name);

  function inTurn(name: string, deed: (slot: Slot) => Promise<void>): Promise<void> {
    const slot = slots.get(name);
    if (!slot) throw new Error(`the lab has no node ${name}; it has ${[...slots.keys()].join(', ') || 'none'}`);
    const done = slot.queue.then(() => deed(slot));
    slot.queue = done.catch(() => undefined);
    return done;
  }

  return {
    powerOn(name, hardware) {
      if (!slots.has(name)) {
        if (slots.size === SLOTS) throw new Error(`the lab has addresses for only ${SLOTS} node names`);
        slots.set(name, { port: portAt(slots.size + 1), queue: Promise.resolve() });
      }
      return inTurn(name, async (slot) => {
        if (slot.on) return;
        const bay = { name, port: slot.port, disk: diskOf(name) };
        await rm(bay.disk, { recursive: true, force: true });
        await mkdir(bay.disk, { recursive: true });
        const machine = await (hardware.kind === 'vm'
          ? powerOnVm(site, bay, hardware.files)
          : powerOnNamespaces(site, bay));
        slot.on = { machine, kubelet: 'stopped' };
        for (const archive of images) await machine.importImage(archive);
      });
    },
    powerOff: (name) =>
      inTurn(name, async (slot) => {
        await slot.on?.machine.powerOff();
        slot.on = undefined;
        await rm(diskOf(name), { recursive: true, force: true });
      }),
    startKubelet: (name, release) =>
      inTurn(name, async ({ on }) => {
        if (!on) throw new Error(`${name} is powered off`);
        on.release = release ?? on.release ?? controlPlaneRelease();
        await on.machine.startKubelet(on.release);
        on.kubelet = 'running';
      }),
    stopKubelet: (name) =>
      inTurn(name, async ({ on }) => {
        if (!on) return;
        await on.machine.stopKubelet();
        on.kubelet = 'stopped';
      }),
    async importImage(archive) {
      const copy = join(site.folder.state, `image-${randomUUID()}.tar`);
      await copyFile(archive, copy);
      await Promise.all([...slots.keys()].map((name) => inTurn(name, async ({ on }) => on?.machine.importImage(copy))));
      images.push(copy);
    },
    describe: () =>
      [...slots].map(([name, { on }]) => ({ name, power: on ? 'on' : 'off', kubelet: on?.kubelet ?? 'stopped' })),
  };
}
