import type { Versions } from '../../kubernetes/objects/versions.ts';
import { markOf } from '../../timeline/entries.ts';

/** The cluster just before this observer said that it was ready, and the platform's updates that were over by then. */
export const BEFORE_UPGRADE = markOf<{ versions: Versions; pastUpdates: string[] }>('before-upgrade');

/** Made just after a list, and only when something really changed. Its value says what. */
export const UPGRADED = markOf<string[]>('upgraded');
