import type { KubeObject, Resource } from '../objects/kinds.ts';
import type { Cluster, Scope } from './client.ts';

/** Whole objects, one at a time. Only one page of them is in memory. */
export async function* objectsOf<T extends KubeObject>(cluster: Cluster, resource: Resource<T>, scope?: Scope) {
  for await (const { items } of cluster.pages(resource, scope)) yield* items;
}
