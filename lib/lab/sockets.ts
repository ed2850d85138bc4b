import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { connect, type Server, type Socket } from 'node:net';
import { basename, dirname } from 'node:path';

/** A Unix socket's path holds only 107 bytes, so every socket is named through a descriptor of its folder. */
function shorten(path: string): { short: string; release(): void } {
  const fd = openSync(dirname(path), 'r');
  return { short: `/proc/self/fd/${fd}/${basename(path)}`, release: () => closeSync(fd) };
}

export async function listenAt(server: Server, path: string): Promise<void> {
  const { short, release } = shorten(path);
  server.once('close', release);
  // Under sudo the two ends are different users. The folder's mode keeps everyone else out.
  await once(server.listen({ path: short, readableAll: true, writableAll: true }), 'listening');
}

export async function connectTo(path: string): Promise<Socket> {
  const { short, release } = shorten(path);
  try {
    const socket = connect(short);
    await once(socket, 'connect');
    return socket;
  } finally {
    release();
  }
}

export async function answers(path: string): Promise<boolean> {
  const socket = await connectTo(path).catch(() => undefined);
  socket?.destroy();
  return socket !== undefined;
}
