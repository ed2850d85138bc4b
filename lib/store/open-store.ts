import { stat } from 'node:fs/promises';
import { messageOf, UsageError } from '../base/errors.ts';
import { codeOf } from './folder-lock.ts';
import { folderStore } from './folder-store.ts';
import { checkPrefix } from './keys.ts';
import type { Store } from './store.ts';

const BUCKET_NAME = /^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$/;

function refuse(location: string, why: string): never {
  throw new UsageError(
    `Cannot use ${JSON.stringify(location)} as the store: ${why}. Give a folder or s3://BUCKET/PREFIX.`,
  );
}

async function openBucket(location: string): Promise<Store> {
  const [bucket = '', ...rest] = location.slice('s3://'.length).replace(/\/+$/, '').split('/');
  if (!BUCKET_NAME.test(bucket))
    refuse(location, 'a bucket name is 3 to 63 lower-case letters, digits, dots or hyphens');
  try {
    checkPrefix(rest.map((part) => `${part}/`).join(''));
  } catch (error) {
    refuse(location, messageOf(error));
  }
  const { s3Store } = await import('./s3-store.ts');
  return s3Store({ bucket, prefix: rest.join('/') });
}

/** `DIR` or `s3://BUCKET/PREFIX`. Nothing is made or contacted yet. */
export async function openStore(location: string): Promise<Store> {
  if (/^s3:\/\//i.test(location)) return openBucket(location);
  if (location.trim() === '') refuse(location, 'it is empty');
  if (/^(s3:|arn:|[a-z][a-z0-9+.-]+:\/\/)/i.test(location)) refuse(location, 'that kind of address is not supported');
  const isFile = await stat(location).then(
    (found) => !found.isDirectory(),
    (error) => codeOf(error) === 'ENOTDIR',
  );
  if (isFile) refuse(location, 'a file is in the way');
  return folderStore(location);
}
