import { STSClient } from '@aws-sdk/client-sts';
import { SignatureV4 } from '@smithy/signature-v4';
import type { AwsCredentialIdentity } from '@smithy/types';

interface TokenRequest {
  cluster: string;
  region: string;
  credentials: AwsCredentialIdentity;
  now: number;
}

/** EKS refuses a token with any other key. The order is the AWS CLI's. */
const QUERY_KEYS = [
  'Action',
  'Version',
  'X-Amz-Algorithm',
  'X-Amz-Credential',
  'X-Amz-Date',
  'X-Amz-Expires',
  'X-Amz-SignedHeaders',
  'X-Amz-Security-Token',
  'X-Amz-Signature',
];

/** It is EKS that calls this address, so an endpoint configured for our own calls does not apply. */
export function stsAddress(region: string): URL {
  return new STSClient({ region }).config.endpointProvider({ Region: region }).url;
}

/** A signed request for the caller's identity, which the cluster has STS answer. Good for 15 minutes. Sends nothing. */
export async function eksToken(
  { cluster, region, credentials, now }: TokenRequest,
  sts: URL = stsAddress(region),
): Promise<string> {
  const { sha256 } = new STSClient({ region }).config;
  const { query = {} } = await new SignatureV4({ service: 'sts', region, credentials, sha256 }).presign(
    {
      method: 'GET',
      protocol: sts.protocol,
      hostname: sts.hostname,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host: sts.host, 'x-k8s-aws-id': cluster },
    },
    { expiresIn: 60, signingDate: new Date(now) },
  );
  const pairs = QUERY_KEYS.flatMap((key) => (query[key] ? `${key}=${encodeURIComponent(String(query[key]))}` : []));
  return `k8s-aws-v1.${Buffer.from(`${sts.origin}/?${pairs.join('&')}`).toString('base64url')}`;
}
