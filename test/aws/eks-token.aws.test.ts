import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { beforeAll, expect, it } from 'vitest';
import { eksToken, stsAddress } from '../../lib/aws/eks-token.ts';
import { condaEnv } from '../support/conda.ts';
import { scratchFolder } from '../support/gatekeeper.ts';
import { awsSettings } from '../support/local-server.ts';

/** Making a token sends nothing. The CLI signs for whichever endpoint it is given. */
const STS = 'https://127.0.0.1:9';
let aws;

beforeAll(async () => {
  aws = join(await condaEnv('awscli', ['awscli=2.36.47']), 'bin/aws');
});

it.each([
  ["a user's key", undefined],
  ["a role's session", 'IQoJ/b3+JpZ2lu//X2Vj=='],
])("our token equals the AWS CLI's for %s at the same instant", async (_, sessionToken) => {
  const { env, clientConfig } = awsSettings(STS);
  const { stdout } = await promisify(execFile)(aws, ['eks', 'get-token', '--cluster-name', 'Prod_1'], {
    env: { ...env, AWS_SESSION_TOKEN: sessionToken, HOME: scratchFolder(), PATH: process.env.PATH },
  });
  const theirs = JSON.parse(stdout).status.token;
  const signed = new URL(Buffer.from(theirs.split('.')[1], 'base64url').toString()).searchParams.get('X-Amz-Date');
  const request = {
    cluster: 'Prod_1',
    region: clientConfig.region,
    credentials: { ...clientConfig.credentials, sessionToken },
    now: Date.parse(signed.replace(/(....)(..)(..T..)(..)/, '$1-$2-$3:$4:')),
  };
  expect(await eksToken(request, new URL(STS))).toBe(theirs);
  expect(await eksToken({ ...request, cluster: 'other' }, new URL(STS))).not.toBe(theirs);
});

it("a token is for the public STS of the cluster's region, whatever endpoint our own calls use", () => {
  expect(['us-east-1', 'us-gov-west-1', 'cn-north-1'].map((region) => stsAddress(region).host)).toEqual([
    'sts.us-east-1.amazonaws.com',
    'sts.us-gov-west-1.amazonaws.com',
    'sts.cn-north-1.amazonaws.com.cn',
  ]);
});
