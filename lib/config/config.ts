import * as z from 'zod';
import { alertsConfigSchema } from '../alerts/alerts-config.ts';
import { ALLOWANCES } from '../engine/allowances.ts';
import { podSettingsShape } from '../engine/pod-settings.ts';
import { knownIssueSchema } from '../history/known-issues.ts';
import { clusterGuardsShape, fleetGuardsShape } from './guards-config.ts';
import { labelSelectorSchema } from './label-selector.ts';
import { providersShape } from './providers-config.ts';
import { reachShape } from './reach-config.ts';
import { stackShape } from './stack-config.ts';
import { durationSchema, imageSchema, text } from './values.ts';

export const DEFAULT_IMAGE = 'registry.k8s.io/e2e-test-images/busybox:1.37.0-1';

/** By scenario, by parameter. */
export const paramsSchema = z.record(z.string(), z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])));
export type ParamsByScenario = z.infer<typeof paramsSchema>;

const clusterSchema = z.strictObject({
  name: text,
  ...reachShape,
  allow: z.array(z.enum(ALLOWANCES)).default([]),
  nodes: labelSelectorSchema.optional(),
  image: imageSchema.default(DEFAULT_IMAGE),
  scenarios: z.array(text).optional(),
  params: paramsSchema.default({}),
  ...providersShape,
  ...clusterGuardsShape,
  ...podSettingsShape,
});
export type ClusterConfig = z.infer<typeof clusterSchema>;

/** The shape alone. What the values mean together is checked in `problems.ts`. */
export const configSchema = z.strictObject({
  ...stackShape,
  /** Where the command line keeps results. A deployment keeps them in its bucket. */
  store: text.optional(),
  alerts: alertsConfigSchema.prefault({}),
  knownIssues: z.array(knownIssueSchema).default([]),
  /** How many clusters are tried at once. */
  concurrency: z.int().min(1).max(40).default(10),
  /** How long clean-up waits for things to go before it reports them as left. */
  cleanupTimeout: durationSchema.default('6m'),
  ...fleetGuardsShape,
  clusters: z.array(clusterSchema).min(1, 'must list at least one cluster'),
});
export type Config = z.infer<typeof configSchema>;
