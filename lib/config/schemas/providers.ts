import * as z from 'zod';
import { HOOKS } from '../../engine/providers.ts';
import { type ConfigProblem, problemIf } from '../plain-words.ts';
import { like, roleArnSchema, text } from '../values.ts';

const functionArn = like(
  /^arn:aws[a-z-]*:lambda:[a-z0-9-]+:\d{12}:function:[\w-]+(:[\w$-]+)?$/,
  'the ARN of a function, such as arn:aws:lambda:eu-west-1:111122223333:function:upgrade',
);

const hookSchema = z.union(
  [text, z.strictObject({ function: functionArn })],
  'must be a shell command, or { function: ARN } with the ARN of a Lambda function',
);

const nodeRemovalSchema = z.strictObject({
  provider: z
    .enum(['auto-scaling-group', 'karpenter', 'hook'])
    .optional()
    .describe("By default the remove-node hook if there is one, else whatever the node's labels say."),
  roleArn: roleArnSchema
    .optional()
    .describe("Assumed only for Auto Scaling calls, so that the cluster's own role cannot terminate an instance."),
  externalId: text.optional().describe("The external ID that the role's trust policy asks for."),
});

/** A cluster's keys that say how its machines are removed and its upgrades run. */
export const providersShape = {
  hooks: z
    .partialRecord(z.enum(HOOKS), hookSchema)
    .default({})
    .describe('For each hook, the shell command to run, or the Lambda function to invoke as `{ function: ARN }`.'),
  nodeRemoval: nodeRemovalSchema.optional().describe("How a node's machine is removed."),
};

export type ProvidersConfig = z.infer<z.ZodObject<typeof providersShape>>;

/** What is wrong with keys that have the right shape. Paths start inside the cluster. */
export function providerProblems({ hooks, nodeRemoval }: ProvidersConfig): ConfigProblem[] {
  const { provider, externalId, roleArn } = nodeRemoval ?? {};
  const lacksHook = provider === 'hook' && !hooks['remove-node'];
  return [
    ...problemIf(lacksHook && 'the provider "hook" needs a remove-node hook', 'nodeRemoval', 'provider'),
    ...problemIf(externalId && !roleArn && 'externalId needs a roleArn', 'nodeRemoval', 'externalId'),
  ];
}

export function shellHookRefusal(name: string): string {
  return `the ${name} hook is a shell command, which a deployment cannot run: put it in your own Lambda function and give ${name}: { function: ARN }`;
}

/** What keeps these keys from being deployed, though they work from a terminal. */
export function undeployableHooks({ hooks }: ProvidersConfig): ConfigProblem[] {
  const commands = HOOKS.filter((name) => typeof hooks[name] === 'string');
  return commands.map((name) => ({ path: ['hooks', name], message: shellHookRefusal(name) }));
}
