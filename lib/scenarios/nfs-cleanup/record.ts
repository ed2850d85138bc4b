import type { NoAnswer } from '../../engine/judging/readings.ts';
import type { Target } from '../../kubernetes/objects/target.ts';
import { markOf, probeOf } from '../../timeline/entries.ts';

/** The pods of an NFS trial, all on one node. */
export interface NfsPods {
  node: string;
  inspector: Target;
  server: Target;
  client: Target;
}

export const NFS_PODS = markOf<NfsPods>('nfs-rig');
export const SERVER_STOPPED = markOf('stop-nfs-server');
export const CLIENT_DELETED = markOf('delete-nfs-client');
export const LINGERING_WATCHED = markOf('watch-lingering');
/** Spans from the request until the pod is seen bound to the node. */
export const UNRELATED_CREATED = markOf('create-unrelated-pod');
export const UNRELATED_POD = markOf<Target>('unrelated-pod');
export const UNRELATED_DELETED = markOf('delete-unrelated-pod');
export const SERVER_RESTARTED = markOf('restart-nfs-server');

/** Whether the client's pod directory and NFS mount are on the host. */
export interface HostState {
  directory: boolean;
  mount: boolean;
}

/** By the client's UID. */
export const HOST_STATE = probeOf<HostState | NoAnswer>('nfs-host');

export interface ServerState {
  threads: number;
  /** Something has ended the outage, or tried to: the timer, the pod's deletion, or a step. It is never unset. */
  resumed: boolean;
}

/** By the server's UID. */
export const SERVER_STATE = probeOf<ServerState | NoAnswer>('nfs-server');

export const isDown = (state: ServerState | NoAnswer): boolean =>
  'threads' in state && state.threads === 0 && !state.resumed;
export const isServing = (state: ServerState | NoAnswer): boolean => 'threads' in state && state.threads > 0;
export const isMounted = (state: HostState | NoAnswer): boolean => 'mount' in state && state.mount && state.directory;
export const isClean = (state: HostState | NoAnswer): boolean => 'mount' in state && !state.mount && !state.directory;
