import type { ClusterConfig } from '../../lib/config/config.ts';
import type { HookName } from '../../lib/engine/providers.ts';
import type { Allowance } from '../../lib/engine/trial/allowances.ts';
import { HOOK_ACTION, OPT_IN_TAG } from '../../lib/providers/aws-rights.ts';
import { allow } from './iam.ts';
import type { Statement } from './template.ts';

/** These two take no resource. */
const DESCRIBE_GROUPS = allow(
  ['autoscaling:DescribeAutoScalingInstances', 'autoscaling:DescribeAutoScalingGroups'],
  ['*'],
);

/** What the Auto Scaling provider calls, in the `remove-node` function or as `nodeRemoval.roleArn`. */
export const AUTO_SCALING_RIGHTS = [
  DESCRIBE_GROUPS,
  allow(['autoscaling:TerminateInstanceInAutoScalingGroup'], ['*'], {
    StringEquals: { [`autoscaling:ResourceTag/${OPT_IN_TAG.key}`]: OPT_IN_TAG.value },
  }),
];

function removalRights({ allow: allowed, hooks, nodeRemoval }: ClusterConfig): Statement[] {
  const provider = nodeRemoval?.provider ?? (hooks['remove-node'] ? 'hook' : 'auto-scaling-group');
  if (!allowed.includes('remove-node') || provider !== 'auto-scaling-group') return [];
  return nodeRemoval?.roleArn ? [allow(['sts:AssumeRole'], [nodeRemoval.roleArn])] : AUTO_SCALING_RIGHTS;
}

/** By function, what one cluster's providers need of that function's role. */
export function providerRights(cluster: ClusterConfig): Record<string, Statement[]> {
  const invoke = (name: HookName, allowance: Allowance): Statement[] => {
    const hook = cluster.hooks[name];
    return typeof hook === 'object' && cluster.allow.includes(allowance) ? [allow([HOOK_ACTION], [hook.function])] : [];
  };
  const removal = removalRights(cluster);
  const restore = invoke('restore-node', 'remove-node');
  return {
    step: invoke('restart-kubelet', 'restart'),
    'remove-node': [...removal, ...invoke('remove-node', 'remove-node'), ...restore],
    upgrade: invoke('upgrade', 'upgrade'),
    // A sweep waits for a dead run's machine to be replaced, and must not be able to terminate one.
    sweep: [...removal.filter((right) => right === DESCRIBE_GROUPS), ...restore],
  };
}
