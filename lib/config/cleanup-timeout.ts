import { parseDuration } from '../base/duration.ts';
import type { Config } from './config.ts';

/** Apart from the configuration's schema, which no function should load. */
export const cleanupTimeoutOf = ({ cleanupTimeout }: Config): number => parseDuration(cleanupTimeout) ?? 0;
