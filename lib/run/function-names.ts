import type { Allowance } from '../engine/trial/allowances.ts';

/** The Lambda functions that the workflows call, split by the AWS rights they need. */
export const FUNCTION_NAMES = ['control', 'step', 'remove-node', 'upgrade', 'conclude'] as const;
export type FunctionName = (typeof FUNCTION_NAMES)[number];

export function functionFor(allowance: Allowance | undefined): FunctionName {
  return allowance === 'remove-node' || allowance === 'upgrade' ? allowance : 'step';
}
