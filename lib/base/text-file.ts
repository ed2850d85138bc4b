import { readFile, stat } from 'node:fs/promises';
import { messageOf, UsageError } from './errors.ts';

const MAX_BYTES = 16 * 1024 * 1024;

/** By byte order mark. Windows PowerShell's `>` writes the first. */
const ENCODINGS: Record<string, string> = { fffe: 'utf-16le', feff: 'utf-16be' };

/** UTF-8, or the UTF-16 that a byte order mark declares. `source` names the bytes in the error. */
export function decodeText(bytes: Uint8Array, source: string): string {
  const encoding = ENCODINGS[Buffer.from(bytes.subarray(0, 2)).toString('hex')] ?? 'utf-8';
  const refusal = `${source} is not valid ${encoding.toUpperCase()} text. Save it as UTF-8`;
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new UsageError(refusal, { cause });
  }
  // UTF-16 without its mark passes for UTF-8, with a NUL beside each letter.
  if (text.includes('\0')) throw new UsageError(refusal);
  return text;
}

const PROBLEMS: Record<string, string> = {
  ENOENT: 'does not exist',
  EISDIR: 'is a folder, not a file',
  EACCES: 'cannot be read: permission denied',
};

export async function readTextFile(path: string, what: string): Promise<string> {
  let bytes: Buffer;
  try {
    if ((await stat(path)).size > MAX_BYTES) throw new Error('it is larger than 16 MiB');
    bytes = await readFile(path);
  } catch (error) {
    const problem = PROBLEMS[(error as NodeJS.ErrnoException).code ?? ''] ?? `cannot be read: ${messageOf(error)}`;
    throw new UsageError(`${what} ${path} ${problem}`, { cause: error });
  }
  return decodeText(bytes, `${what} ${path}`).replace(/\r\n?/g, '\n');
}
