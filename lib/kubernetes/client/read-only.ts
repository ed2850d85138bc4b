import type { Cluster } from './client.ts';
import type { ApiRequest } from './transport.ts';

/** A GET of these runs a command in a container, or reaches whatever listens there. */
const REACHES_IN =
  /^\/api\/v1\/(namespaces\/[^/]+\/(pods|services)|nodes)\/[^/]+\/(proxy|exec|attach|portforward)(\/|$)/;

export function refuseInDryRun(what: string): never {
  throw new Error(`a dry run may not ${what}`);
}

/** A view of the cluster that sends only plain GETs, and gives away no credentials with which to send more. */
export function readOnly(cluster: Cluster): Cluster {
  const checked = (request: ApiRequest): ApiRequest =>
    request.method === 'GET' && !REACHES_IN.test(request.path)
      ? request
      : refuseInDryRun(`${request.method} ${request.path}`);
  // Each method is listed, so that a new one fails the type check until it is allowed or refused here.
  return {
    discover: cluster.discover,
    pathOf: cluster.pathOf,
    get: cluster.get,
    pages: cluster.pages,
    list: cluster.list,
    watch: cluster.watch,
    serverNow: cluster.serverNow,
    close: cluster.close,
    sendOnce: async (request, timeoutMs) => cluster.sendOnce(checked(request), timeoutMs),
    send: async (request) => cluster.send(checked(request)),
    json: async (request) => cluster.json(checked(request)),
    create: async ({ kind }) => refuseInDryRun(`create a ${kind}`),
    patch: async ({ kind }) => refuseInDryRun(`change a ${kind}`),
    delete: async ({ kind }) => refuseInDryRun(`delete a ${kind}`),
    connection: async () => refuseInDryRun('open a connection to a pod'),
    get kubeConfig() {
      return refuseInDryRun("use the cluster's credentials");
    },
  };
}
