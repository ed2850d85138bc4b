import type { KubeObject, Pod } from './kinds.ts';

/** An object chosen once. Names are reused, so the UID decides. */
export interface Target {
  namespace?: string | undefined;
  name: string;
  uid: string;
  /** For a pod, where it runs. */
  node?: string | undefined;
}

export function targetOf(object: KubeObject): Target {
  const { namespace, name, uid } = object.metadata;
  return { namespace, name, uid, node: (object as Pod).spec?.nodeName };
}

export function qualifiedName({ namespace, name }: { namespace?: string | undefined; name: string }): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function describePod(pod: Target): string {
  return `pod ${qualifiedName(pod)}${pod.node ? ` on ${pod.node}` : ''}`;
}
