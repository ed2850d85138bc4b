import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import * as z from 'zod';
import { BadYaml, readYaml } from '../../base/bounded-yaml.ts';
import { UsageError } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import { some, unknownChoice } from '../../base/wording.ts';
import type { AuthenticatingConfig } from './authenticating-config.ts';
import { execSchema } from './exec-plugin.ts';
import { configFor, type KubeconfigFields, type User } from './server-access.ts';

/** In a kubeconfig, null and absent both mean empty. */
const orEmpty = <T>(schema: z.ZodType<T>, empty: () => NoInfer<T>) =>
  schema.nullish().transform((value) => value ?? empty());
const listOf = <T>(item: z.ZodType<T>) => orEmpty(z.array(item), () => []);
const fields = orEmpty(z.record(z.string(), z.unknown()), () => ({}));
const name = z.coerce.string();

const userSchema = z.looseObject({
  exec: execSchema.nullish(),
  tokenFile: z.string().nullish(),
  'as-groups': listOf(name).optional(),
});

const fileSchema = z.object({
  'current-context': z.union([z.string(), z.number()]).nullish(),
  clusters: listOf(z.object({ name, cluster: fields })),
  users: listOf(z.object({ name, user: orEmpty(userSchema, () => ({})) })),
  contexts: listOf(z.object({ name, context: fields })),
});
type KubeconfigFile = z.infer<typeof fileSchema>;
type Resolved = { clusterName: string; userName: string; cluster: KubeconfigFields; user: User | undefined };

function parseFile(text: string, source: string): KubeconfigFile {
  const refuse = (line: number, problem: string): never => {
    throw new UsageError(`${source} is not a kubeconfig: line ${line}${problem}`);
  };
  try {
    const { value, lineOf } = readYaml(text);
    const parsed = fileSchema.safeParse(value ?? {});
    const path = parsed.error?.issues[0]?.path ?? [];
    return parsed.data ?? refuse(lineOf(path), `: ${path.join('.') || 'its top level'} has the wrong form`);
  } catch (error) {
    if (!(error instanceof BadYaml)) throw error;
    return refuse(error.line, error.quotesText ? ' is not valid YAML' : `: ${error.message}`);
  }
}

/** Paths in a kubeconfig are relative to the file. */
function anchorPaths(file: KubeconfigFile, folder: string): KubeconfigFile {
  const anchor = (target: KubeconfigFields, ...keys: string[]): void => {
    for (const key of keys) if (target[key]) target[key] = resolve(folder, String(target[key]));
  };
  for (const { cluster } of file.clusters) anchor(cluster, 'certificate-authority');
  for (const { user } of file.users) {
    anchor(user, 'client-certificate', 'client-key', 'tokenFile');
    const exec = (user.exec ?? {}) as KubeconfigFields;
    if (String(exec.command).includes('/')) anchor(exec, 'command');
  }
  return file;
}

/** As kubectl merges files: the first to name a thing wins. */
function merged(files: KubeconfigFile[]): { current: string; contexts: Map<string, Resolved> } {
  const firstByName = <T extends { name: string }>(all: T[]): Map<string, T> =>
    new Map(all.toReversed().map((each) => [each.name, each]));
  const clusters = firstByName(files.flatMap((file) => file.clusters));
  const users = firstByName(files.flatMap((file) => file.users));
  const contexts = new Map<string, Resolved>();
  for (const { name, context } of files.flatMap((file) => file.contexts)) {
    const [clusterName, userName] = [String(context.cluster), String(context.user ?? '')];
    const found = { cluster: clusters.get(clusterName)?.cluster ?? {}, user: users.get(userName)?.user };
    if (!contexts.has(name)) contexts.set(name, { clusterName, userName, ...found });
  }
  return { current: String(files.map((file) => file['current-context']).find(Boolean) ?? ''), contexts };
}

function select(files: KubeconfigFile[], source: string, wanted: string | undefined): AuthenticatingConfig {
  const { contexts, current: usual } = merged(files);
  const names = [...contexts.keys()];
  const current = wanted ?? usual;
  if (names.length === 0) throw new UsageError(`${source} has no contexts`);
  if (!current) throw new UsageError(`${source} has no current context; give --context, one of: ${some(names, 30)}`);
  const context = contexts.get(current);
  if (!context) throw new UsageError(`${source}: ${unknownChoice('context', current, names)}`);
  if (!context.cluster.server) throw new UsageError(`${source}: context "${current}" names no cluster with a server`);
  if (context.userName && !context.user && !String(context.cluster.server).startsWith('http:')) {
    const users = files.flatMap((file) => file.users.map((each) => each.name));
    throw new UsageError(`${source}: context "${current}": ${unknownChoice('user', context.userName, users)}`);
  }

  return configFor({ ...context, context: current }, source);
}

/** From text that came from no file, such as a Secret. `source` names it in errors. */
export function parseKubeconfig(text: string, source: string, context?: string): AuthenticatingConfig {
  return select([parseFile(text, source)], source, context);
}

function defaultPaths(): string[] {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  return listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
}

const pathsFor = (path: string | undefined): string[] =>
  path === undefined ? defaultPaths().filter((each) => existsSync(each)) : [path];

const readFiles = (paths: string[]): KubeconfigFile[] =>
  paths.map((path) => anchorPaths(parseFile(readTextFile(path, 'kubeconfig'), path), dirname(path)));

/** From `path`, else `KUBECONFIG`, else `~/.kube/config`. There is no fallback to a default address. */
export async function loadKubeconfig(from: {
  path?: string | undefined;
  context?: string | undefined;
}): Promise<AuthenticatingConfig> {
  const paths = pathsFor(from.path);
  if (paths.length > 0) return select(readFiles(paths), paths.join(delimiter), from.context);
  throw new UsageError(
    `no kubeconfig at ${defaultPaths().join(' or ')}; give --kubeconfig FILE, or try Seatrial with no cluster: seatrial demo`,
  );
}

export interface KubeContext {
  name: string;
  isCurrent: boolean;
  cluster: string;
  server: string;
  execArgs: string[];
}

/** Looks where `loadKubeconfig` does. With no kubeconfig there are none. */
export async function listContexts(path?: string): Promise<KubeContext[]> {
  const { contexts, current } = merged(readFiles(pathsFor(path)));
  return [...contexts].map(([name, { clusterName, cluster, user }]) => ({
    name,
    isCurrent: name === current,
    cluster: clusterName,
    server: String(cluster.server ?? ''),
    execArgs: user?.exec?.args ?? [],
  }));
}
