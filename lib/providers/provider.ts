import type { Cluster } from '../cluster/client.ts';
import type { Node } from '../objects/kinds.ts';
import type { Target } from '../objects/target.ts';

export const HOOKS = ['upgrade', 'remove-node', 'restore-node', 'restart-kubelet'] as const;
export type HookName = (typeof HOOKS)[number];

/** What a deed is told. */
export interface Errand {
  runId: string;
  cluster: string;
  node?: string | undefined;
  say(line: string): void;
}

/** `unanswered`: it may have been done, or still be under way. Only its effect can tell. */
export type Outcome =
  | { state: 'succeeded' }
  | { state: 'failed'; why: string; remedy?: string | undefined }
  | { state: 'unanswered'; why: string };

export const SUCCEEDED: Outcome = { state: 'succeeded' };

export interface Hook {
  /** A function has 15 minutes, so it may only set going what a command would see to its end. */
  mayOnlyStart: boolean;
  run(errand: Errand): Promise<Outcome>;
}

/** A node's machine, as found before anything is touched. It is stored, so it is plain data. */
export interface Machine {
  node: Target;
  provider: string;
  providerId?: string | undefined;
  /** The group that will replace it, and the provider IDs of all its machines. */
  group?: { name: string; members: string[] } | undefined;
}

export interface Group {
  desired: number;
  /** The provider IDs of the machines in service. */
  members: string[];
}

export interface NodeRemover {
  name: string;
  /** Only reads. Throws Unfit, with the reason, when this machine must not be removed. */
  inspect(node: Node): Promise<Pick<Machine, 'group'>>;
  /** Names the one machine, so that no try can remove another. */
  remove(machine: Machine, errand: Errand, cluster: Cluster): Promise<Outcome>;
  /** Brings a machine back, where no group does. */
  restore?: Hook | undefined;
  groupOf?(machine: Machine): Promise<Group>;
}

export interface Update {
  id: string;
  /** As in "node group workers". */
  of: string;
  /** `unrelated`: it changes no version. */
  state: 'running' | 'succeeded' | 'failed' | 'unrelated';
  why?: string | undefined;
}

/** A platform's own account of its upgrades. */
export interface UpgradeFollower {
  /** Every update but those whose IDs are given. */
  updates(except: readonly string[]): Promise<Update[]>;
}

/** How a cluster's machines are removed and its upgrades followed. Making one loads and sends nothing. */
export interface Providers {
  /** Throws a UsageError for a hook that cannot run from here. */
  hook(name: HookName): Hook | undefined;
  /** By the node's labels, unless one is configured. */
  removerFor(node: Node): NodeRemover | undefined;
  /** The one that a stored machine names. */
  remover(name: string): NodeRemover | undefined;
  upgrades?: UpgradeFollower | undefined;
}
