import { readFile, stat } from 'node:fs/promises';
import { messageOf, UsageError } from './errors.ts';

const MAX_BYTES = 16 * 1024 * 1024;

/** Editors and PowerShell's `>` write byte order marks and UTF-16. Without a mark, a NUL tells UTF-16 apart. */
export function decodeText(bytes: Uint8Array): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) {
    return new TextDecoder('utf-16le').decode(bytes);
  }
  if ((first === 0xfe && second === 0xff) || first === 0) return new TextDecoder('utf-16be').decode(bytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder('windows-1252').decode(bytes);
  }
}

const PROBLEMS: Record<string, string> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'cannot be read: permission denied',
};

export async function readTextFile(path: string, what: string): Promise<string> {
  try {
    if ((await stat(path)).size > MAX_BYTES) throw new Error('it is larger than 16 MiB');
    return decodeText(await readFile(path)).replace(/\r\n?/g, '\n');
  } catch (error) {
    const problem = PROBLEMS[(error as NodeJS.ErrnoException).code ?? ''] ?? `cannot be read: ${messageOf(error)}`;
    throw new UsageError(`${what} ${path} ${problem}`, { cause: error });
  }
}
