import * as z from 'zod';
import { messageOf, Trouble } from '../base/errors.ts';
import { type Answer, APPLY_RBAC, explanationOf, Refused, remedyFor } from '../kubernetes/client/answers.ts';

/** In the order in which they are shown. */
export const CHECKS = [
  ...['connection', 'identity', 'permissions', 'nodes', 'admission', 'image', 'kubelet'],
  ...['confinement', 'runs', 'clean-up', 'store'],
] as const;
export type Check = (typeof CHECKS)[number];

const findingSchema = z.object({
  check: z.string(),
  /** A problem keeps a run from passing, and a warning does not. `unchecked` follows from a problem in another check. */
  status: z.enum(['ok', 'warning', 'problem', 'unchecked']),
  message: z.string(),
  remedy: z.string().optional(),
});
export type Finding = z.infer<typeof findingSchema>;
export type Outcome = Omit<Finding, 'check'>;

export const diagnosisSchema = z.object({
  healthy: z.boolean(),
  clusters: z.array(z.object({ name: z.string(), uid: z.string().optional(), findings: z.array(findingSchema) })),
  store: findingSchema,
});
export type Diagnosis = z.infer<typeof diagnosisSchema>;

export const ok = (message: string): Outcome => ({ status: 'ok', message });
export const unchecked = (message: string): Outcome => ({ status: 'unchecked', message });
export const warning = (message: string, remedy: string): Outcome => ({ status: 'warning', message, remedy });
export const problem = (message: string, remedy: string): Outcome => ({ status: 'problem', message, remedy });

/** A 403 can come from RBAC or from any admission plugin, and each is mended in its own way. */
export function remedyOf(answer: Answer): string | undefined {
  const explanation = explanationOf(answer);
  if (/User ".*" cannot/.test(explanation)) return APPLY_RBAC;
  if (/no PriorityClass/.test(explanation)) return 'Create that PriorityClass, or correct pods.priorityClassName.';
  return remedyFor(answer);
}

/** An error is a problem like any other, and the next check still runs. */
export function asProblem(fallbackRemedy: string): (error: unknown) => Outcome {
  return (error) => {
    const remedy = error instanceof Refused ? remedyOf(error.answer) : error instanceof Trouble && error.remedy;
    return problem(messageOf(error), remedy || fallbackRemedy);
  };
}

export const ASK_AGAIN = 'Run seatrial doctor again once the problems above are mended.';
