import type { KubeObject } from './kinds.ts';

/** The last write to an object that left a timestamp, by the API server's clock; or 0. It takes the whole object. */
export function writtenAt({ metadata }: KubeObject): number {
  const { managedFields = [], deletionTimestamp = '', deletionGracePeriodSeconds = 0 } = metadata;
  const deletedAt = Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000;
  return Math.max(deletedAt || 0, ...managedFields.map(({ time = '' }) => Date.parse(time) || 0));
}
