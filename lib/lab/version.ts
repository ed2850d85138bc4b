import { UsageError } from '../base/errors.ts';

export const DEFAULT_VERSION = '1.34.3';
const OLDEST_MINOR = 17;

/** Takes `1.34.3` or `v1.34.3`, and returns the former. */
export function parseVersion(text: string): string {
  const version = text.trim().replace(/^v/, '');
  if (!/^1\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?$/.test(version)) {
    throw new UsageError(`"${text}" is not a Kubernetes version: give all three numbers, as in ${DEFAULT_VERSION}`);
  }
  if (minorOf(version) < OLDEST_MINOR) {
    throw new UsageError(`the lab runs Kubernetes 1.${OLDEST_MINOR} and later, not ${version}`);
  }
  return version;
}

export function minorOf(version: string): number {
  return Number(version.split('.')[1]);
}
