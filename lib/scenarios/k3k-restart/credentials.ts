import * as z from 'zod';
import { readYaml } from '../../base/bounded-yaml.ts';
import { Trouble } from '../../base/errors.ts';

/** Fields of a kubeconfig. The server's address is not among them: we choose where the credentials go. */
export interface VirtualCredentials {
  cluster: { 'certificate-authority-data': string };
  user: { 'client-certificate-data': string; 'client-key-data': string } | { token: string };
}

const fields = z.record(z.string(), z.unknown());
const fileSchema = z.object({
  'current-context': z.string(),
  contexts: z.array(z.object({ name: z.string(), context: z.object({ cluster: z.string(), user: z.string() }) })),
  clusters: z.array(z.object({ name: z.string(), cluster: fields })),
  users: z.array(z.object({ name: z.string(), user: fields })),
});

const data = z.base64().min(1);
const clusterSchema = z.object({ 'certificate-authority-data': data });
const userSchema = z.union([
  z.object({ 'client-certificate-data': data, 'client-key-data': data }),
  z.object({ token: z.string().regex(/^[!-~]+$/) }),
]);

/** The schemas drop these anyway. A kubeconfig that relies on one would not work, so it is refused by name. */
const REFUSED = [
  ...['exec', 'auth-provider', 'client-certificate', 'client-key', 'tokenFile', 'token-file'],
  ...['certificate-authority', 'proxy-url', 'insecure-skip-tls-verify'],
];

/** Parsers quote their input in errors, so theirs are dropped, and are not kept as a cause. */
function parseQuietly(text: string): z.infer<typeof fileSchema> | undefined {
  try {
    return fileSchema.parse(readYaml(text).value);
  } catch {
    return undefined;
  }
}

/** Whoever can write the Secret wrote this text, so it may run no program and name no file. No error quotes it. */
export function credentialsIn(text: string, source: string): VirtualCredentials {
  const unusable = (why: string): Trouble =>
    new Trouble(`the kubeconfig in ${source} ${why}`, {
      remedy: 'It may hold only a server, its CA, and a client certificate or a token, as k3k writes it.',
    });
  const file = parseQuietly(text);
  if (!file) throw unusable('is not a kubeconfig');
  const context = file.contexts.find(({ name }) => name === file['current-context'])?.context;
  const cluster = file.clusters.find(({ name }) => name === context?.cluster)?.cluster;
  const user = file.users.find(({ name }) => name === context?.user)?.user;
  if (!cluster || !user) throw unusable('has no current context with a cluster and a user');
  const refused = REFUSED.find((key) => cluster[key] || user[key]);
  if (refused) throw unusable(`sets ${refused}, which Seatrial does not take from a cluster`);

  const [authority, identity] = [clusterSchema.safeParse(cluster).data, userSchema.safeParse(user).data];
  if (!authority) throw unusable('holds no certificate authority');
  if (!identity) throw unusable('holds neither a client certificate with its key nor a token');
  return { cluster: authority, user: identity };
}
