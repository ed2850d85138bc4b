// The baseline of the start-up benchmark: middy around one read from S3.
import { GetObjectCommand, S3Client } from '@aws-sdk/client-s3';
import middy from '@middy/core';

const client = new S3Client({ forcePathStyle: true });

export const handler = middy({ timeoutEarlyInMillis: 0 }).handler(async (object) => {
  const { Body } = await client.send(new GetObjectCommand(object));
  return JSON.parse(await Body.transformToString());
});
