import { parseDuration } from '../base/duration.ts';
import type { Config } from './config.ts';

/** In its own file, so that the Lambda functions do not load the configuration's schema. */
export const cleanupTimeoutOf = ({ cleanupTimeout }: Config): number => parseDuration(cleanupTimeout) ?? 0;
