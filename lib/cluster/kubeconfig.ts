import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parse, YAMLParseError } from 'yaml';
import * as z from 'zod';
import { UsageError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import { unknownChoice } from '../base/wording.ts';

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

const fileSchema = z.object({
  'current-context': z.union([z.string(), z.number()]).nullish(),
  clusters: listOf(z.object({ name, cluster: fields })),
  users: listOf(z.object({ name, user: fields })),
  contexts: listOf(z.object({ name, context: fields })),
});
type KubeconfigFile = z.infer<typeof fileSchema>;

function parseFile(text: string, source: string): KubeconfigFile {
  try {
    return fileSchema.parse(parse(text, { merge: true, uniqueKeys: false, logLevel: 'error' }) ?? {});
  } catch (error) {
    // The parser's own message quotes the line, which may hold a token.
    const line = error instanceof YAMLParseError ? error.linePos?.[0].line : undefined;
    const path = error instanceof z.ZodError ? error.issues[0]?.path.join('.') : undefined;
    const problem = line ? `line ${line} is not valid YAML` : `${path || 'its top level'} has the wrong form`;
    throw new UsageError(`${source} is not a kubeconfig: ${problem}`);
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
function select(files: KubeconfigFile[], source: string, wanted: string | undefined): KubeConfig {
  const contexts = files.flatMap((file) => file.contexts);
  const names = [...new Set(contexts.map((each) => each.name))];
  const current = wanted ?? String(files.map((file) => file['current-context']).find(Boolean) ?? '');
  if (names.length === 0) throw new UsageError(`${source} has no contexts`);
  if (!current) throw new UsageError(`${source} has no current context; give --context, one of: ${names.join(', ')}`);
  const context = contexts.find((each) => each.name === current)?.context;
  if (!context) throw new UsageError(`${source}: ${unknownChoice('context', current, names)}`);

  const cluster = files.flatMap((file) => file.clusters).find((each) => each.name === String(context.cluster))?.cluster;
  const user = files.flatMap((file) => file.users).find((each) => each.name === String(context.user))?.user ?? {};
  if (!cluster?.server) throw new UsageError(`${source}: context "${current}" names no cluster with a server`);
  const server = String(cluster.server).replace(/^(?!\w+:\/\/)/, 'https://');
  if (!URL.canParse(server)) throw new UsageError(`${source}: the server "${cluster.server}" is not an address`);

  // The library refuses plain HTTP, as from `kubectl proxy`, unless told that there is no certificate to check.
  const plain = server.startsWith('http:') && { 'insecure-skip-tls-verify': true };
  // It reads a token file again for each use, as a rotated token needs, only in this form.
  const tokenFile = user.tokenFile ? { 'auth-provider': { config: { tokenFile: user.tokenFile } } } : {};
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromString(
    JSON.stringify({
      'current-context': current,
      contexts: [{ name: current, context: { cluster: 'cluster', user: 'user' } }],
      clusters: [{ name: 'cluster', cluster: { ...cluster, server, ...plain } }],
      users: [{ name: 'user', user: { ...user, ...tokenFile } }],
    }),
  );
  return kubeConfig;
}

/** From text that came from no file, such as a Secret. `source` names it in errors. */
export function parseKubeconfig(text: string, source: string, context?: string): KubeConfig {
  return select([parseFile(text, source)], source, context);
}

function defaultPaths(): string[] {
  const listed = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const paths = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const present = paths.filter((path) => existsSync(path));
  if (present.length > 0) return present;
  throw new UsageError(
    `no kubeconfig at ${paths.join(' or ')}; give --kubeconfig FILE, or try Seatrial with no cluster: seatrial demo`,
  );
}

/** From `path`, else `KUBECONFIG`, else `~/.kube/config`. There is no fallback to a default address. */
export async function loadKubeconfig(from: {
  path?: string | undefined;
  context?: string | undefined;
}): Promise<KubeConfig> {
  const paths = from.path === undefined ? defaultPaths() : [from.path];
  const files = await Promise.all(
    paths.map(async (path) => anchorPaths(parseFile(await readTextFile(path, 'kubeconfig'), path), dirname(path))),
  );
  return select(files, paths.join(delimiter), from.context);
}
