import pLimit from 'p-limit';
import * as z from 'zod';
import type { Entry } from './entries.ts';
import type { Follower, FollowerOptions } from './follower.ts';

/** A source of the timeline that is asked and not watched, such as a pod's log. */
export interface Feed<Position = unknown> {
  id: string;
  everyMs: number;
  /** What has come since the position, which is JSON. Both are saved together, so nothing is lost or recorded twice. In a sync it must hold nothing back. */
  read(position: Position | undefined, options: { isSync: boolean }): Promise<{ entries: Entry[]; position: Position }>;
}

export const feedCursorSchema = z.object({ id: z.string(), heardAt: z.number(), position: z.unknown().optional() });
export type FeedCursor = z.infer<typeof feedCursorSchema>;

/** Keeps reading, and moves the cursor in place. */
export function followFeed(
  feed: Feed,
  cursor: FeedCursor,
  { clock, write }: Pick<FollowerOptions, 'clock' | 'write'>,
): Pick<Follower, 'sync' | 'stop'> & { cursor(): FeedCursor } {
  const stopped = new AbortController();
  const inTurn = pLimit(1);
  const read = (isSync: boolean, then?: () => void): Promise<void> =>
    inTurn(async () => {
      const heardAt = clock.now();
      const { entries, position } = await feed.read(cursor.position, { isSync });
      if (stopped.signal.aborted) return;
      for (const entry of entries) write(entry);
      Object.assign(cursor, { heardAt, position });
      then?.();
    });
  async function keepReading(): Promise<void> {
    while (!stopped.signal.aborted) {
      // The next read starts from the same position, and a `sync` reports a failure that lasts.
      await read(false).catch(() => undefined);
      await clock.sleep(feed.everyMs, stopped.signal);
    }
  }
  void keepReading();
  return { sync: (then) => read(true, then), stop: () => stopped.abort(), cursor: () => cursor };
}
