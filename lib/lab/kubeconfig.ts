import type { Credentials } from './protocol.ts';

/** JSON, which is YAML too. */
export function kubeconfigText(server: string, { ca, cert, key }: Credentials): string {
  const base64 = (pem: string): string => Buffer.from(pem).toString('base64');
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'lab',
    contexts: [{ name: 'lab', context: { cluster: 'lab', user: 'lab' } }],
    clusters: [{ name: 'lab', cluster: { server, 'certificate-authority-data': base64(ca) } }],
    users: [{ name: 'lab', user: { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) } }],
  };
  return `${JSON.stringify(config, null, 2)}\n`;
}
