import { messageOf, Trouble } from '../base/errors.ts';

/** For every client. The SDK's own default is to wait for ever, as a function in a VPC with no way out would. */
export const CLIENT_CONFIG = { requestHandler: { connectionTimeout: 5_000, socketTimeout: 10_000 }, maxAttempts: 3 };

/** Undefined for a bare name, which lives in the caller's own region. */
export const regionOf = (id: string): string | undefined => (id.startsWith('arn:') ? id.split(':')[3] : undefined);

interface Call {
  /** Completes "cannot ...". */
  what: string;
  /** The remedy when access is denied. */
  denied: string;
  /** The remedy when the thing does not exist. */
  missing?: string;
}

function remedyFor(error: unknown, { denied, missing }: Call): string {
  const { name = '', $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
  const status = $metadata?.httpStatusCode;
  const said = messageOf(error);
  if (said.includes('Region is missing')) return 'Set AWS_REGION.';
  if (/Credentials|Token|UnrecognizedClient|Signature/.test(name)) return 'Sign in to AWS again, or set AWS_PROFILE.';
  if (/AccessDenied|AuthorizationError|DecryptionFailure/.test(name) || status === 403) return denied;
  if (missing && (/NotFound|DoesNotExist/.test(name) || said.includes('does not exist'))) return missing;
  if (status) return 'Try again; if it lasts, check the status of the AWS service.';
  return 'Check the network path to AWS. A function in a VPC needs NAT or an endpoint for the service.';
}

/** Turns any AWS error into a Trouble with a remedy: it is neither bad usage nor a cluster regression. */
export async function callAws<T>(call: Call, send: () => Promise<T>): Promise<T> {
  try {
    return await send();
  } catch (error) {
    // A role that could not be assumed on the way says more than the call that needed it.
    if (error instanceof Trouble) throw error;
    throw new Trouble(`cannot ${call.what}: ${messageOf(error)}`, { remedy: remedyFor(error, call), cause: error });
  }
}
