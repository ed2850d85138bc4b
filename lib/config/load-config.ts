import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from 'yaml';
import { messageOf, UsageError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { type Config, configSchema } from './config.ts';
import { inPlainWords, meaningProblems, type Problem, pathText, shapeProblems } from './problems.ts';

export const DEFAULT_CONFIG_FILE = 'seatrial.yaml';

const MAX_ALIASES = 10_000;

/** A key with nothing after it is one that is not set. `x-` keys at the top hold anchors, as in Compose files. */
function withoutEmptyKeys(value: unknown, isTop = true): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutEmptyKeys(item, false));
  if (value === null || typeof value !== 'object') return value;
  const set = Object.entries(value).filter(([key, item]) => item !== null && !(isTop && key.startsWith('x-')));
  return Object.fromEntries(set.map(([key, item]) => [key, withoutEmptyKeys(item, false)]));
}

/** The offset of the key or item at `path`, or of the nearest thing around it that is written out. */
function offsetOf(document: Document, path: readonly PropertyKey[]): number {
  if (path.length === 0) return 0;
  const parent = path.length === 1 ? document.contents : document.getIn(path.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === path.at(-1))?.key
    : document.getIn(path, true);
  return (isNode(node) && node.range?.[0]) || offsetOf(document, path.slice(0, -1));
}

/** Throws a UsageError that names the file, line and key of the first mistake. */
export function parseConfig(text: string, file: string, catalogue: Catalogue): Config {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, merge: true, prettyErrors: false });
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line || 1}`;
  const refuse = ([first]: Problem[]): void => {
    if (!first) return;
    const key = pathText(first.path) || 'the configuration';
    throw new UsageError(`${at(offsetOf(document, first.path))}: ${key}: ${first.message}`);
  };

  const [broken] = document.errors;
  if (broken) throw new UsageError(`${at(broken.pos[0])}: not valid YAML: ${broken.message}`);
  let plain: unknown;
  try {
    plain = withoutEmptyKeys(document.toJS({ maxAliasCount: MAX_ALIASES }) ?? {});
  } catch (error) {
    throw new UsageError(`${file}: not valid YAML: ${messageOf(error)}`);
  }
  const parsed = configSchema.safeParse(plain, { error: inPlainWords });
  refuse(parsed.success ? meaningProblems(catalogue, parsed.data) : shapeProblems(parsed.error));
  return parsed.data as Config;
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
