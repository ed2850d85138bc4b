import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { BadYaml, readYaml, type Yaml } from '../base/bounded-yaml.ts';
import { UsageError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { type Config, configSchema } from './config.ts';
import { fileProblems, inPlainWords, pathText, shapeProblems } from './problems.ts';

export const DEFAULT_CONFIG_FILE = 'seatrial.yaml';

const MAX_LENGTH = 1024 * 1024;

/** `x-` keys at the top hold anchors, as in Compose files, and `$schema` is for editors. */
const isAside = (key: string): boolean => key.startsWith('x-') || key === '$schema';

/** A key with nothing after it is one that is not set. */
function withoutEmptyKeys(value: unknown, isTop = true): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutEmptyKeys(item, false));
  if (value === null || typeof value !== 'object') return value;
  const set = Object.entries(value).filter(([key, item]) => item !== null && !(isTop && isAside(key)));
  return Object.fromEntries(set.map(([key, item]) => [key, withoutEmptyKeys(item, false)]));
}

function read(text: string, file: string): Yaml {
  if (text.length > MAX_LENGTH) throw new UsageError(`${file}: too large: a configuration may have at most 1 MiB`);
  try {
    return readYaml(text, { uniqueKeys: true });
  } catch (error) {
    if (!(error instanceof BadYaml)) throw error;
    throw new UsageError(
      `${file}:${error.line}: ${error.kind === 'limit' ? 'too large' : 'not valid YAML'}: ${error.message}`,
    );
  }
}

/** Throws a UsageError that names the file, line and key of the first mistake. */
export function parseConfig(text: string, file: string, catalogue: Catalogue): Config {
  const { value, lineOf } = read(text, file);
  const parsed = configSchema.safeParse(withoutEmptyKeys(value ?? {}), { error: inPlainWords });
  const [problem] = parsed.success ? fileProblems(catalogue, parsed.data) : shapeProblems(parsed.error);
  if (!problem) return parsed.data as Config;
  const { path, message } = problem;
  throw new UsageError(`${file}:${lineOf(path)}: ${pathText(path) || 'the configuration'}: ${message}`);
}

/** Paths in the file are relative to it, not to where the command was typed. */
export async function loadConfig(file: string, catalogue: Catalogue): Promise<Config> {
  const config = parseConfig(await readTextFile(file, 'configuration'), file, catalogue);
  const anchor = (path: string): string =>
    path.startsWith('~/') ? join(homedir(), path.slice(2)) : resolve(dirname(file), path);
  for (const { kubeconfig } of config.clusters) if (kubeconfig?.path) kubeconfig.path = anchor(kubeconfig.path);
  if (config.store && !config.store.includes('://')) config.store = anchor(config.store);
  return config;
}
