import type { Resource } from '../objects/kinds.ts';
import { type ApiRequests, parseBody } from './requests.ts';
import type { ApiRequest } from './transport.ts';

export interface ServedResource {
  resource: Resource;
  namespaced: boolean;
}

export const apiVersionsOf = ({ group, versions }: Resource): string[] =>
  versions.map((version) => (group ? `${group}/${version}` : version));

export const prefixOf = (apiVersion: string): string => `/${apiVersion.includes('/') ? 'apis' : 'api'}/${apiVersion}`;

export function splitApiVersion(apiVersion: string): Pick<Resource, 'group' | 'versions'> {
  const slash = apiVersion.indexOf('/');
  return { group: apiVersion.slice(0, Math.max(0, slash)), versions: [apiVersion.slice(slash + 1)] };
}

/** The kinds of one `apiVersion`, without their subresources. None when the server does not know that version. */
export async function servedIn(requests: ApiRequests, apiVersion: string): Promise<ServedResource[]> {
  const request: ApiRequest = { method: 'GET', path: prefixOf(apiVersion) };
  const answer = await requests.send(request);
  if (answer.code === 404) return [];
  type Listed = { name: string; kind: string; namespaced: boolean };
  const { resources } = parseBody<{ resources: Listed[] }>(request, answer);
  return resources
    .filter(({ name }) => !name.includes('/'))
    .map(({ name, kind, namespaced }) => ({
      resource: { kind, plural: name, ...splitApiVersion(apiVersion) },
      namespaced,
    }));
}
