import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { systemClock } from '../../lib/base/clock.ts';
import type { Config } from '../../lib/config/config.ts';
import type { Catalogue } from '../../lib/engine/trial/scenario.ts';
import { type Dependencies, SLICE_MS } from '../../lib/run/task.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import type { Compiled } from '../../lib/sdk/loading/evaluate.ts';
import { openStore } from '../../lib/store/open-store.ts';
import { logProgress } from './logging.ts';

const environmentSchema = z.object({ LAMBDA_TASK_ROOT: z.string(), SEATRIAL_STORE: z.string().startsWith('s3://') });

/** Only some functions may connect to clusters. */
export type ClusterDependencies = Pick<Dependencies, 'connect' | 'providers'>;

function noAccess(): never {
  throw new Error('this function has no access to clusters');
}

export const NO_CLUSTER_ACCESS: ClusterDependencies = { connect: async () => noAccess(), providers: noAccess };

async function catalogueWith(compiled: Compiled[]): Promise<Catalogue> {
  if (compiled.length === 0) return builtInScenarios;
  const { evaluateOrStandIn } = await import('../../lib/sdk/loading/stand-ins.ts');
  const catalogue = [...builtInScenarios];
  for (const file of compiled) catalogue.push(...(await evaluateOrStandIn(file)));
  return catalogue;
}

export async function loadDependencies(access: ClusterDependencies): Promise<Dependencies> {
  const { LAMBDA_TASK_ROOT, SEATRIAL_STORE } = environmentSchema.parse(process.env);
  // The configuration travels in the package: a function's environment holds only 4 KB.
  const packaged = async (name: string) => JSON.parse(await readFile(join(LAMBDA_TASK_ROOT, name), 'utf8'));
  // Packaging has checked it. Checking a time zone again would cost every cold start the loading of ICU.
  const config: Config = await packaged('config.json');
  return {
    ...access,
    catalogue: await catalogueWith(await packaged('scenarios.json')),
    config,
    store: await openStore(SEATRIAL_STORE),
    clock: systemClock,
    origin: 'aws',
    progress: logProgress,
    sliceMs: SLICE_MS,
  };
}
