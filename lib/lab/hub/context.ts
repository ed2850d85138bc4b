import type { LabFolder } from '../lab-folder.ts';
import type { Plan, Release } from '../protocol.ts';
import type { Finished } from '../subprocess.ts';
import type { NodeNetwork } from './network.ts';
import type { KeyFiles } from './pki.ts';
import type { Supervisor } from './supervisor.ts';

export interface HubContext {
  folder: LabFolder;
  plan: Plan;
  ca: KeyFiles;
  supervisor: Supervisor;
}

/** What a node's machine is started with. `disk` is an empty folder. */
export interface NodeSpec {
  name: string;
  net: NodeNetwork;
  disk: string;
}

/** A machine that is powered on, with its container runtime up. */
export interface Machine {
  /** Replaces a kubelet that is running. */
  startKubelet(release: Release): Promise<void>;
  stopKubelet(): Promise<void>;
  /** Replaces a kube-proxy that is running. */
  startKubeProxy(release: Release, flags: readonly string[]): Promise<void>;
  stopKubeProxy(): Promise<void>;
  /** Runs a script with `sh -e` as root, for a minute at most. */
  shell(script: string): Promise<Finished>;
  importImage(archive: string): Promise<void>;
  powerOff(): Promise<void>;
}
