/** A failure as Step Functions reports it: a name that Retry and Catch match, and a cause. */
export class StatesError extends Error {
  constructor(
    override readonly name: string,
    cause: string,
  ) {
    super(cause);
  }
}

export const runtimeError = (cause: string): StatesError => new StatesError('States.Runtime', cause);

export function matches(errorEquals: string[], { name }: StatesError): boolean {
  if (name === 'States.Runtime') return false;
  if (errorEquals.includes(name)) return true;
  if (name === 'States.DataLimitExceeded') return false;
  return errorEquals.includes('States.ALL') || errorEquals.includes('States.TaskFailed');
}

const MAX_PAYLOAD_BYTES = 256 * 1024;

/** What arrives when `value` is sent as JSON. `what` names it if it is too large. */
export function asPayload(value: unknown, what: string): unknown {
  const json = JSON.stringify(value) ?? 'null';
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_PAYLOAD_BYTES) {
    throw new StatesError('States.DataLimitExceeded', `${what} is ${bytes} bytes; the limit is ${MAX_PAYLOAD_BYTES}`);
  }
  return JSON.parse(json);
}
