import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import type { Description } from './protocol.ts';

export interface ApiAnswer {
  /** 0 when there was no answer; `body` then says why. */
  status: number;
  body: string;
}

export type LabApi = (method: 'GET' | 'POST' | 'PATCH' | 'DELETE', path: string, body?: object) => Promise<ApiAnswer>;

/** A minimal API client, so that the lab does not depend on the client that it is used to test. */
export function labApi({ port, admin }: Description): LabApi {
  return (method, path, body) =>
    new Promise((resolve) => {
      const unanswered = (error: Error): void => resolve({ status: 0, body: error.message });
      const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
      const options = { host: '127.0.0.1', port, method, path, headers, agent: false, timeout: 10_000, ...admin };
      const call = request(options, (response) => {
        text(response).then((body) => resolve({ status: response.statusCode ?? 0, body }), unanswered);
      });
      call.on('error', unanswered).on('timeout', () => call.destroy(new Error('no answer within 10 s')));
      call.end(body && JSON.stringify(body));
    });
}
