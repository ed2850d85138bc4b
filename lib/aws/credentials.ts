import type { AwsCredentialIdentity } from '@smithy/types';
import type { Clock } from '../base/clock.ts';
import { MINUTE } from '../base/duration.ts';
import type { ClusterConfig } from '../config/config.ts';
import { CLIENT_CONFIG, callAws } from './calls.ts';
import { stackEnvironment } from './deployment.ts';

/** Any SDK client takes it as `credentials`. Nothing is loaded or sent until it is called, and it renews by itself. */
export type CredentialProvider = () => Promise<AwsCredentialIdentity>;

interface RoleToAssume {
  roleArn: string;
  externalId?: string | undefined;
  /** Of the STS endpoint. By default, the process's own. */
  region?: string | undefined;
}

/** An EKS token expires with the credentials that signed it. */
const RENEW_BEFORE_MS = 5 * MINUTE;

/** Calls that overlap share one fetch, and a failure is not cached. */
function renewing(fetch: CredentialProvider, clock: Clock): CredentialProvider {
  let cached: { credentials: Promise<AwsCredentialIdentity>; until: number } | undefined;
  return () => {
    if (cached && clock.now() < cached.until) return cached.credentials;
    const next = { credentials: fetch(), until: Number.POSITIVE_INFINITY };
    cached = next;
    next.credentials.then(
      ({ expiration }) => {
        if (expiration) next.until = expiration.getTime() - RENEW_BEFORE_MS;
      },
      () => {
        next.until = Number.NEGATIVE_INFINITY;
      },
    );
    return next.credentials;
  };
}

/** The function's role or the user's profile, found as the AWS CLI finds them. */
function ownCredentials(region: string | undefined, clock: Clock): CredentialProvider {
  const find: CredentialProvider = async () => {
    const { STSClient } = await import('@aws-sdk/client-sts');
    return new STSClient({ ...CLIENT_CONFIG, region }).config.credentials();
  };
  return renewing(() => callAws({ what: 'find AWS credentials', denied: 'Check the AWS profile.' }, find), clock);
}

/** `from` assumes the role: by default, the process's own identity. */
export function assumeRole(
  { roleArn, externalId, region }: RoleToAssume,
  { from, clock }: { from?: CredentialProvider; clock: Clock },
): CredentialProvider {
  const call = {
    what: `assume the role ${roleArn}`,
    denied: `Check that the role exists and that its trust policy names this caller${externalId ? ' and the external ID' : ''}.`,
  };
  const assume: CredentialProvider = async () => {
    const { AssumeRoleCommand, STSClient } = await import('@aws-sdk/client-sts');
    const client = new STSClient({ ...CLIENT_CONFIG, region, credentials: from });
    const command = new AssumeRoleCommand({ RoleArn: roleArn, ExternalId: externalId, RoleSessionName: 'seatrial' });
    const { Credentials: given } = await client.send(command).finally(() => client.destroy());
    if (!given?.AccessKeyId || !given.SecretAccessKey) throw new Error('the answer holds no credentials');
    return {
      accessKeyId: given.AccessKeyId,
      secretAccessKey: given.SecretAccessKey,
      sessionToken: given.SessionToken,
      expiration: given.Expiration,
    };
  };
  return renewing(() => callAws(call, assume), clock);
}

/** A function in a VPC may reach only its own region's STS, whose credentials are good in every region. */
export function stsRegion(origin: 'terminal' | 'aws', otherwise: string | undefined): string | undefined {
  return (origin === 'aws' && stackEnvironment().region) || otherwise;
}

/** The stack's access role on AWS, or the user's identity on the command line. It then assumes `eks.roleArn`, if set. */
export function clusterCredentials(
  { eks }: Pick<ClusterConfig, 'eks'>,
  { origin, clock }: { origin: 'terminal' | 'aws'; clock: Clock },
): CredentialProvider {
  const { accessRoleArn } = stackEnvironment();
  const region = stsRegion(origin, eks?.region);
  const access =
    origin === 'aws' && accessRoleArn
      ? assumeRole({ roleArn: accessRoleArn, region }, { clock })
      : ownCredentials(region, clock);
  if (!eks?.roleArn) return access;
  return assumeRole({ roleArn: eks.roleArn, externalId: eks.externalId, region }, { from: access, clock });
}
