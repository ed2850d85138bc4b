import { isDeepStrictEqual } from 'node:util';
import { type KubeObject, LEASES, type Lease, NODES } from './kinds.ts';

// Both compare two pruned states of one object.

function atVersionOf<T extends KubeObject>(was: T, { metadata: { resourceVersion } }: T): T {
  return { ...was, metadata: { ...was.metadata, resourceVersion } };
}

/** A kubelet posts its Node's status every few minutes, mostly with no change to what is recorded of it. */
export function isHeartbeat(was: KubeObject, is: KubeObject): boolean {
  return is.kind === NODES.kind && isDeepStrictEqual(atVersionOf(was, is), is);
}

export function isRenewal(was: Lease, is: Lease): boolean {
  if (is.kind !== LEASES.kind) return false;
  return isDeepStrictEqual({ ...atVersionOf(was, is), spec: { ...was.spec, renewTime: is.spec?.renewTime } }, is);
}
