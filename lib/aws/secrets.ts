import { decodeText } from '../base/text-file.ts';
import { CLIENT_CONFIG, callAws, regionOf } from './calls.ts';

/** With the process's own identity, and never cached. */
export async function readSecret(id: string): Promise<string> {
  const { GetSecretValueCommand, SecretsManagerClient } = await import('@aws-sdk/client-secrets-manager');
  const client = new SecretsManagerClient({ ...CLIENT_CONFIG, region: regionOf(id) });
  const call = {
    what: `read the secret ${id}`,
    denied: 'Allow secretsmanager:GetSecretValue on it, and kms:Decrypt on its key if it has one of its own.',
    missing: 'Check its name. A secret in another region or account is given by its whole ARN.',
  };
  const { SecretString, SecretBinary = new Uint8Array() } = await callAws(call, () =>
    client.send(new GetSecretValueCommand({ SecretId: id })).finally(() => client.destroy()),
  );
  return SecretString ?? decodeText(SecretBinary, `the secret ${id}`);
}
