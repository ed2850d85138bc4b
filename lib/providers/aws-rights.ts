import type { ProvidersConfig } from '../config/schemas/providers.ts';
import type { HookName } from '../engine/providers.ts';
import type { Allowance } from '../engine/trial/allowances.ts';

/** An Auto Scaling group without this tag is never touched. The provider checks it, and so does IAM. */
export const OPT_IN_TAG = { key: 'seatrial.dev/allow-node-removal', value: 'true' } as const;

/** The functions in which providers work. */
export type ProviderFunction = 'step' | 'remove-node' | 'upgrade' | 'sweep';

/** One IAM statement that allows. */
export interface Right {
  actions: string[];
  resources: string[];
  condition?: Record<string, Record<string, string>>;
}

/** These two take no resource. */
const DESCRIBE_GROUPS: Right = {
  actions: ['autoscaling:DescribeAutoScalingInstances', 'autoscaling:DescribeAutoScalingGroups'],
  resources: ['*'],
};

/** What the Auto Scaling provider calls, in the `remove-node` function or as `nodeRemoval.roleArn`. */
export const AUTO_SCALING_RIGHTS: Right[] = [
  DESCRIBE_GROUPS,
  {
    actions: ['autoscaling:TerminateInstanceInAutoScalingGroup'],
    resources: ['*'],
    condition: { StringEquals: { [`autoscaling:ResourceTag/${OPT_IN_TAG.key}`]: OPT_IN_TAG.value } },
  },
];

/** What following an EKS upgrade calls, as the access role or `eks.roleArn`, with or without an allowance. It only reads. */
export const EKS_UPDATE_ACTIONS = ['eks:ListNodegroups', 'eks:ListUpdates', 'eks:DescribeUpdate'];

export const HOOK_ACTION = 'lambda:InvokeFunction';

/** The allowance without which a hook is never run, and the function that runs it. */
const HOOK_USE: Record<HookName, { allowance: Allowance; runsIn: ProviderFunction }> = {
  upgrade: { allowance: 'upgrade', runsIn: 'upgrade' },
  'remove-node': { allowance: 'remove-node', runsIn: 'remove-node' },
  'restore-node': { allowance: 'remove-node', runsIn: 'remove-node' },
  'restart-kubelet': { allowance: 'restart', runsIn: 'step' },
};

export interface ProvidedCluster extends ProvidersConfig {
  allow: readonly Allowance[];
}

/** Each may be a placeholder, such as CloudFormation's `${AWS::AccountId}`. */
export interface AwsAccount {
  partition: string;
  id: string;
}

export function eksUpdateRights({ name, region }: { name: string; region: string }, account: AwsAccount): Right[] {
  const prefix = `arn:${account.partition}:eks:${region}:${account.id}`;
  return [{ actions: EKS_UPDATE_ACTIONS, resources: [`${prefix}:cluster/${name}`, `${prefix}:nodegroup/${name}/*`] }];
}

function removalRights({ allow, hooks, nodeRemoval }: ProvidedCluster): Right[] {
  const provider = nodeRemoval?.provider ?? (hooks['remove-node'] ? 'hook' : 'auto-scaling-group');
  if (!allow.includes('remove-node') || provider !== 'auto-scaling-group') return [];
  const role = nodeRemoval?.roleArn;
  return role ? [{ actions: ['sts:AssumeRole'], resources: [role] }] : AUTO_SCALING_RIGHTS;
}

/** By function, what one cluster's providers need of its own role. */
export function providerRights(cluster: ProvidedCluster): Record<ProviderFunction, Right[]> {
  const { allow, hooks } = cluster;
  const rights: Record<ProviderFunction, Right[]> = {
    step: [],
    'remove-node': [...removalRights(cluster)],
    upgrade: [],
    // A sweep waits for a dead run's machine to be replaced, and must not be able to terminate one.
    sweep: removalRights(cluster).filter((right) => right === DESCRIBE_GROUPS),
  };
  for (const [name, { allowance, runsIn }] of Object.entries(HOOK_USE)) {
    const hook = hooks[name as HookName];
    if (typeof hook === 'object' && allow.includes(allowance)) {
      const right = { actions: [HOOK_ACTION], resources: [hook.function] };
      rights[runsIn].push(right);
      if (name === 'restore-node') rights.sweep.push(right);
    }
  }
  return rights;
}
