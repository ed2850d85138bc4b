import * as z from 'zod';
import { parseDuration } from '../base/duration.ts';

export const text = z.string().trim().min(1, 'must not be empty');

export const durationSchema = z
  .string()
  .refine((value) => parseDuration(value) !== undefined, 'must be a duration with its unit, such as 90s or 1m30s');

export const imageSchema = z
  .string()
  .regex(/^[\w][\w.:/@[\]-]*$/, 'must be an image reference, such as registry.example.com/busybox:1.37');
