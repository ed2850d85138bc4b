import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import * as z from 'zod';
import { BadYaml, readYaml } from '../base/bounded-yaml.ts';
import { UsageError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import { some, unknownChoice } from '../base/wording.ts';
import { AuthenticatingConfig } from './authenticating-config.ts';
import { execSchema } from './exec-plugin.ts';
import { proxyFromEnvironment } from './proxy.ts';

type Fields = Record<string, unknown>;

const fields = z
  .record(z.string(), z.unknown())
  .nullish()
  .transform((value) => value ?? {});
const name = z.coerce.string();
const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const userSchema = z
  .looseObject({ exec: execSchema.nullish(), tokenFile: z.string().nullish(), 'as-groups': listOf(name).optional() })
  .nullish()
  .transform((user) => user ?? {});

const fileSchema = z.object({
  'current-context': z.union([z.string(), z.number()]).nullish(),
  clusters: listOf(z.object({ name, cluster: fields })),
  users: listOf(z.object({ name, user: userSchema })),
  contexts: listOf(z.object({ name, context: fields })),
});
type KubeconfigFile = z.infer<typeof fileSchema>;
type User = z.infer<typeof userSchema>;
type Resolved = { clusterName: string; userName: string; cluster: Fields; user: User | undefined };

function parseFile(text: string, source: string): KubeconfigFile {
  const refuse = (line: number, problem: string): never => {
    throw new UsageError(`${source} is not a kubeconfig: line ${line}${problem}`);
  };
  try {
    const { value, lineOf } = readYaml(text, { uniqueKeys: false });
    const parsed = fileSchema.safeParse(value ?? {});
    const path = parsed.error?.issues[0]?.path ?? [];
    return parsed.data ?? refuse(lineOf(path), `: ${path.join('.') || 'its top level'} has the wrong form`);
  } catch (error) {
    if (!(error instanceof BadYaml)) throw error;
    return refuse(error.line, error.kind === 'syntax' ? ' is not valid YAML' : `: ${error.message}`);
  }
}

/** Paths in a kubeconfig are relative to the file. */
function anchorPaths(file: KubeconfigFile, folder: string): KubeconfigFile {
  const anchor = (holder: Fields, ...keys: string[]): void => {
    for (const key of keys) if (holder[key]) holder[key] = resolve(folder, String(holder[key]));
  };
  for (const { cluster } of file.clusters) anchor(cluster, 'certificate-authority');
  for (const { user } of file.users) {
    anchor(user, 'client-certificate', 'client-key', 'tokenFile');
    const exec = (user.exec ?? {}) as Fields;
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

function addressesOf(cluster: Fields, source: string): Fields {
  const server = String(cluster.server).replace(/^(?!\w+:\/\/)/, 'https://');
  if (!URL.canParse(server)) throw new UsageError(`${source}: the server "${cluster.server}" is not an address`);
  // The library refuses plain HTTP, as from `kubectl proxy`, unless told that there is no certificate to check.
  const plain = server.startsWith('http:') && { 'insecure-skip-tls-verify': true };
  // Set here, the environment's proxy also serves exec and port-forward, which the library does by itself.
  const given = cluster['proxy-url'] || proxyFromEnvironment(new URL(server));
  const proxy = given ? String(given).replace(/^(?!\w+:\/\/)/, 'http://') : undefined;
  if (proxy && !URL.canParse(proxy)) throw new UsageError(`${source}: proxy-url or HTTPS_PROXY is not an address`);
  return { server, 'proxy-url': proxy, ...plain };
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

  const cluster = { ...context.cluster, ...addressesOf(context.cluster, source) };
  // The library would read a file named by `token-file`, a key that kubectl does not have.
  const { exec, tokenFile, 'as-groups': groups, 'token-file': _, ...user }: User = context.user ?? {};
  const extensions = [cluster.extensions].flat() as (Fields | undefined)[];
  const forPlugin = extensions.find((each) => each?.name === 'client.authentication.k8s.io/exec')?.extension;
  const kubeConfig = new AuthenticatingConfig(
    { exec: exec ?? undefined, tokenFile: tokenFile ?? undefined, groups },
    { ...cluster, extensions: undefined, config: forPlugin },
  );
  // A token pasted as a block keeps its line break, which no header may hold.
  const token = tokenFile || !user.token ? undefined : String(user.token).trim();
  kubeConfig.loadFromString(
    JSON.stringify({
      'current-context': current,
      contexts: [{ name: current, context: { cluster: 'cluster', user: 'user' } }],
      clusters: [{ name: 'cluster', cluster }],
      users: [{ name: 'user', user: { ...user, token } }],
    }),
  );
  return kubeConfig;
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

function readFiles(paths: string[]): Promise<KubeconfigFile[]> {
  return Promise.all(
    paths.map(async (path) => anchorPaths(parseFile(await readTextFile(path, 'kubeconfig'), path), dirname(path))),
  );
}

/** From `path`, else `KUBECONFIG`, else `~/.kube/config`. There is no fallback to a default address. */
export async function loadKubeconfig(from: {
  path?: string | undefined;
  context?: string | undefined;
}): Promise<AuthenticatingConfig> {
  const paths = pathsFor(from.path);
  if (paths.length > 0) return select(await readFiles(paths), paths.join(delimiter), from.context);
  throw new UsageError(
    `no kubeconfig at ${defaultPaths().join(' or ')}; give --kubeconfig FILE, or try Seatrial with no cluster: seatrial demo`,
  );
}

export interface Context {
  name: string;
  isCurrent: boolean;
  cluster: string;
  server: string;
  execArgs: string[];
}

/** Looks where `loadKubeconfig` does. With no kubeconfig there are none. */
export async function listContexts(path?: string): Promise<Context[]> {
  const { contexts, current } = merged(await readFiles(pathsFor(path)));
  return [...contexts].map(([name, { clusterName, cluster, user }]) => ({
    name,
    isCurrent: name === current,
    cluster: clusterName,
    server: String(cluster.server ?? ''),
    execArgs: user?.exec?.args ?? [],
  }));
}
