import * as z from 'zod';
import { HOOKS } from '../../engine/providers.ts';
import type { Problem } from '../plain-words.ts';
import { ROLE_ARN, text } from '../values.ts';

const FUNCTION_ARN = /^arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?$/;

const functionArn = z
  .string()
  .regex(FUNCTION_ARN, 'must be the ARN of a function, such as arn:aws:lambda:eu-west-1:111122223333:function:upgrade');

const hookSchema = z.union(
  [text, z.strictObject({ function: functionArn })],
  'must be a shell command, or { function: ARN } with the ARN of a Lambda function',
);

const REMOVAL_PROVIDERS = ['auto-scaling-group', 'karpenter', 'hook'] as const;

const nodeRemovalSchema = z.strictObject({
  provider: z
    .enum(REMOVAL_PROVIDERS)
    .optional()
    .describe("By default the remove-node hook if there is one, else whatever the node's labels say."),
  roleArn: z
    .string()
    .regex(ROLE_ARN, 'must be the ARN of a role, such as arn:aws:iam::111122223333:role/seatrial-remove-node')
    .optional()
    .describe(
      'Assumed for the Auto Scaling calls alone, so that the role which reaches the cluster cannot end a machine.',
    ),
  externalId: text.optional().describe("The external ID that the role's trust policy asks for."),
});

/** A cluster's keys that say how its machines are removed and its upgrades run. */
export const providersShape = {
  hooks: z
    .partialRecord(z.enum(HOOKS), hookSchema)
    .default({})
    .describe('By hook, your own shell command, or `{ function: ARN }`, that does the deed.'),
  nodeRemoval: nodeRemovalSchema.optional().describe("How a node's machine is removed."),
};

export type ProvidersConfig = z.infer<z.ZodObject<typeof providersShape>>;

/** What is wrong with keys that have the right shape. Paths start inside the cluster. */
export function providerProblems({ hooks, nodeRemoval }: ProvidersConfig): Problem[] {
  const problems: Problem[] = [];
  if (nodeRemoval?.provider === 'hook' && !hooks['remove-node']) {
    problems.push({ path: ['nodeRemoval', 'provider'], message: 'the provider "hook" needs a remove-node hook' });
  }
  if (nodeRemoval?.externalId && !nodeRemoval.roleArn) {
    problems.push({ path: ['nodeRemoval', 'externalId'], message: 'externalId needs a roleArn beside it' });
  }
  return problems;
}

export function shellHookRefusal(name: string): string {
  return `the ${name} hook is a shell command, which a deployment cannot run: put the deed in a Lambda function of your own and give ${name}: { function: ARN }`;
}

/** What keeps these keys from being deployed, though they work from a terminal. */
export function undeployableHooks({ hooks }: ProvidersConfig): Problem[] {
  const commands = HOOKS.filter((name) => typeof hooks[name] === 'string');
  return commands.map((name) => ({ path: ['hooks', name], message: shellHookRefusal(name) }));
}
