import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kubeconfigText } from '../kubeconfig.ts';
import type { Credentials } from '../protocol.ts';
import { run } from '../subprocess.ts';
import { API_PORT, HUB_ADDRESS } from './network.ts';

const NEW_KEY = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes'];
const VALIDITY = ['-days', '365'];

export interface KeyFiles {
  cert: string;
  key: string;
}

export interface Identity extends KeyFiles {
  kubeconfig: string;
  credentials: Credentials;
}

export async function createAuthority(dir: string): Promise<KeyFiles> {
  const [cert, key] = [join(dir, 'ca.crt'), join(dir, 'ca.key')];
  await run(['openssl', 'req', '-x509', ...NEW_KEY, ...VALIDITY, '-subj', '/CN=lab', '-keyout', key, '-out', cert]);
  return { cert, key };
}

/** Writes `stem.crt`, `stem.key` and `stem.kubeconfig`. `names` are those under which the holder may serve. */
export async function issue(
  ca: KeyFiles,
  stem: string,
  subject: string,
  names: readonly string[] = [],
): Promise<Identity> {
  const [cert, key, kubeconfig] = [`${stem}.crt`, `${stem}.key`, `${stem}.kubeconfig`];
  const extensions = ['extendedKeyUsage=clientAuth,serverAuth', ...(names.length ? [`subjectAltName=${names}`] : [])];
  await writeFile(`${stem}.ext`, extensions.join('\n'));
  const request = await run(['openssl', 'req', '-new', ...NEW_KEY, '-subj', subject, '-keyout', key]);
  const signer = ['-CA', ca.cert, '-CAkey', ca.key, '-set_serial', `0x1${randomBytes(12).toString('hex')}`];
  await run(['openssl', 'x509', '-req', ...signer, ...VALIDITY, '-extfile', `${stem}.ext`, '-out', cert], {
    input: request,
  });
  const pem = (file: string): Promise<string> => readFile(file, 'utf8');
  const credentials = { ca: await pem(ca.cert), cert: await pem(cert), key: await pem(key) };
  await writeFile(kubeconfig, kubeconfigText(`https://${HUB_ADDRESS}:${API_PORT}`, credentials));
  return { cert, key, kubeconfig, credentials };
}
