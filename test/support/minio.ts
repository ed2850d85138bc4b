import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CreateBucketCommand, S3Client } from '@aws-sdk/client-s3';
import { condaEnv } from './conda.ts';
import { awsSettings, startLocalServer } from './local-server.ts';

/** A real S3 server on loopback, with these buckets. */
export async function startMinio(buckets: string[] = []) {
  const prefix = await condaEnv('minio', ['minio-server']);
  const home = await mkdtemp(join(tmpdir(), 'seatrial-minio-'));
  const { accessKeyId, secretAccessKey } = awsSettings('').clientConfig.credentials;
  const server = await startLocalServer(
    (port) => ({
      command: [join(prefix, 'bin/minio'), 'server', '--address', `127.0.0.1:${port}`, join(home, 'data')],
      env: {
        HOME: home,
        MINIO_ROOT_USER: accessKeyId,
        MINIO_ROOT_PASSWORD: secretAccessKey,
        MINIO_UPDATE: 'off',
        MINIO_BROWSER: 'off',
      },
    }),
    '/minio/health/cluster',
  );
  const settings = awsSettings(server.endpoint);
  const client = new S3Client({ ...settings.clientConfig, maxAttempts: 8 });
  for (const Bucket of buckets) await client.send(new CreateBucketCommand({ Bucket }));
  return {
    ...settings,
    endpoint: server.endpoint,
    client,
    async stop() {
      client.destroy();
      await server.stop();
      await rm(home, { recursive: true, force: true });
    },
  };
}
