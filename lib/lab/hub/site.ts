import type { LabFolder } from '../lab-folder.ts';
import type { Plan, Release } from '../protocol.ts';
import type { Port } from './network.ts';
import type { KeyFiles } from './pki.ts';
import type { Services } from './services.ts';

/** What every part of the hub works with. */
export interface Site {
  folder: LabFolder;
  plan: Plan;
  ca: KeyFiles;
  services: Services;
}

/** A machine's place in the lab. `disk` is an empty folder. */
export interface Bay {
  name: string;
  port: Port;
  disk: string;
}

/** A machine that is powered on, with its container runtime up. */
export interface Machine {
  /** Replaces a kubelet that is running. */
  startKubelet(release: Release): Promise<void>;
  stopKubelet(): Promise<void>;
  importImage(archive: string): Promise<void>;
  powerOff(): Promise<void>;
}
