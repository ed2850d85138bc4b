import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type * as z from 'zod';
import { BadYaml, readYaml, type Yaml } from '../base/bounded-yaml.ts';
import { UsageError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import { type Config, configSchema } from './config.ts';
import { type ConfigProblem, inPlainWords, pathText, shapeProblems } from './plain-words.ts';
import { fileProblems, type KnownScenarios } from './problems.ts';

export const DEFAULT_CONFIG_FILE = 'seatrial.yaml';

/** `x-` keys at the top hold anchors, as in Compose files, and `$schema` is for editors. */
const isIgnored = (key: string): boolean => key.startsWith('x-') || key === '$schema';

/** A key with nothing after it is one that is not set. */
function withoutEmptyKeys(value: unknown, isTop = true): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutEmptyKeys(item, false));
  if (value === null || typeof value !== 'object') return value;
  const set = Object.entries(value).filter(([key, item]) => item !== null && !(isTop && isIgnored(key)));
  return Object.fromEntries(set.map(([key, item]) => [key, withoutEmptyKeys(item, false)]));
}

function read(text: string, file: string): Yaml {
  try {
    return readYaml(text, { uniqueKeys: true });
  } catch (error) {
    if (!(error instanceof BadYaml)) throw error;
    throw new UsageError(`${file}:${error.line}: not valid YAML: ${error.message}`);
  }
}

/** The file that a command reads: the one that is named, or the usual one if it is there. */
export function configFileOf(named: string | undefined): string | undefined {
  return named ?? (existsSync(DEFAULT_CONFIG_FILE) ? DEFAULT_CONFIG_FILE : undefined);
}

function parseAs<T>(schema: z.ZodType<T>, text: string, file: string, problemsOf: (parsed: T) => ConfigProblem[]): T {
  const { value, lineOf } = read(text, file);
  const parsed = schema.safeParse(withoutEmptyKeys(value ?? {}), { error: inPlainWords });
  const [problem] = parsed.success ? problemsOf(parsed.data) : shapeProblems(parsed.error);
  if (!problem) return parsed.data as T;
  const { path, message } = problem;
  throw new UsageError(`${file}:${lineOf(path)}: ${pathText(path) || 'the configuration'}: ${message}`);
}

/** Throws a UsageError that names the file, line and key of the first mistake. */
export function parseConfig(text: string, file: string, catalogue: KnownScenarios): Config {
  return parseAs(configSchema, text, file, (config) => fileProblems(catalogue, config));
}

/** Paths in the file are relative to it, not to where the command was typed. */
const relativeTo = (file: string, path: string): string =>
  path.startsWith('~/') ? join(homedir(), path.slice(2)) : resolve(dirname(file), path);

export async function loadConfig(file: string, catalogue: KnownScenarios): Promise<Config> {
  const config = parseConfig(readTextFile(file, 'configuration'), file, catalogue);
  for (const { kubeconfig } of config.clusters)
    if (kubeconfig?.path) kubeconfig.path = relativeTo(file, kubeconfig.path);
  if (config.store && !config.store.includes('://')) config.store = relativeTo(file, config.store);
  return config;
}

/** Read ahead of the rest, which can be checked only against all the scenarios. */
export async function scenarioFilesOf(file: string): Promise<string[]> {
  const schema = configSchema.pick({ scenarioFiles: true }).loose();
  const { scenarioFiles = [] } = parseAs(schema, readTextFile(file, 'configuration'), file, () => []);
  return scenarioFiles.map((path) => relativeTo(file, path));
}
