import type { KubeObject } from '../objects/kinds.ts';
import { type ApiStatus, explanationOf, Refused, readAnswer } from './answers.ts';
import type { ApiRequest, Transport } from './transport.ts';

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: KubeObject;
}

/** The server no longer has the changes since the cursor. */
export class CursorExpired extends Error {
  override readonly name = 'CursorExpired';
}

/** The server ends a watch after this long. One that outlives it has silently lost its connection. */
const WATCH_SECONDS = 240;

const isExpiry = (code: number | undefined, message: string): boolean =>
  code === 410 || /too large resource version/i.test(message);

/** One watch request, to its end. Reconnecting is the caller's job. */
export async function* watchStream(
  transport: Transport,
  list: ApiRequest,
  resourceVersion: string,
  stop: AbortSignal,
): AsyncGenerator<WatchEvent> {
  const query = { ...list.query, watch: true, allowWatchBookmarks: true, timeoutSeconds: WATCH_SECONDS };
  const request = { ...list, query: { ...query, resourceVersion } };
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(), (WATCH_SECONDS + 15) * 1000).unref();
  try {
    const response = await transport.open(request, AbortSignal.any([stop, overdue.signal]));
    if (response.statusCode !== 200) {
      const answer = await readAnswer(response);
      const why = explanationOf(answer);
      throw isExpiry(answer.code, why) ? new CursorExpired(why) : new Refused(request, answer);
    }
    let unfinished = '';
    for await (const chunk of response.setEncoding('utf8')) {
      const lines = (unfinished + chunk).split('\n');
      unfinished = lines.pop() ?? '';
      for (const line of lines.filter(Boolean)) {
        const event = JSON.parse(line) as WatchEvent | { type: 'ERROR'; object: ApiStatus };
        if (event.type === 'ERROR') {
          const { code, message = 'the watch failed' } = event.object;
          throw isExpiry(code, message) ? new CursorExpired(message) : new Error(message);
        }
        yield event;
      }
    }
  } finally {
    clearTimeout(timer);
  }
}
