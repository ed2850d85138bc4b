import { assumeRole, type CredentialProvider, clusterCredentials, stsRegion } from '../../aws/credentials.ts';
import { type Clock, systemClock } from '../../base/clock.ts';
import { UsageError } from '../../base/errors.ts';
import type { ClusterConfig } from '../../config/config.ts';
import { shellHookRefusal } from '../../config/schemas/providers.ts';
import type { Hook, HookName, NodeRemover, Providers } from '../../engine/providers.ts';
import type { Node } from '../../kubernetes/objects/kinds.ts';
import { autoScalingGroupRemover, instanceOf } from '../../providers/auto-scaling-group.ts';
import { commandHook } from '../../providers/command-hook.ts';
import { eksUpdates } from '../../providers/eks-updates.ts';
import { functionHook } from '../../providers/function-hook.ts';
import { hookRemover } from '../../providers/hook-remover.ts';
import { isKarpenters, karpenterRemover } from '../../providers/karpenter.ts';
import type { Dependencies } from '../task.ts';
import { hookKubeconfig } from './hook-kubeconfig.ts';

/** Karpenter's nodes are EC2 instances too, so it is asked first. */
function providerByLabels(node: Node): string | undefined {
  if (isKarpenters(node)) return 'karpenter';
  return instanceOf(node.spec?.providerID) && 'auto-scaling-group';
}

export function providersFor(
  cluster: ClusterConfig,
  origin: Dependencies['origin'],
  clock: Clock = systemClock,
  /** With this, a shell hook's kubectl is pointed at the cluster that the run reached. */
  connect?: Dependencies['connect'],
): Providers {
  const { hooks, nodeRemoval = {}, eks } = cluster;
  let terminator: CredentialProvider | undefined;

  function hook(name: HookName): Hook | undefined {
    const given = hooks[name];
    if (typeof given !== 'string') return given && functionHook(name, given.function, clock);
    if (origin === 'aws') throw new UsageError(shellHookRefusal(name));
    const asConfigured = commandHook(name, given, cluster.kubeconfig?.secret ? {} : cluster.kubeconfig);
    if (!connect) return asConfigured;
    return {
      ...asConfigured,
      async run(input) {
        const kubeconfig = await hookKubeconfig(cluster, async () => (await connect(cluster)).kubeConfig);
        return commandHook(name, given, kubeconfig).run(input);
      },
    };
  }

  function credentialsIn(region: string): CredentialProvider | undefined {
    const { roleArn, externalId } = nodeRemoval;
    if (roleArn) terminator ??= assumeRole({ roleArn, externalId, region: stsRegion(origin, region) }, { clock });
    return terminator;
  }

  function remover(name: string | undefined): NodeRemover | undefined {
    if (name === 'karpenter') return karpenterRemover;
    if (name === 'auto-scaling-group') return autoScalingGroupRemover({ credentialsIn, clock });
    const remove = name === 'hook' ? hook('remove-node') : undefined;
    return remove && hookRemover(remove, hook('restore-node'));
  }

  return {
    hook,
    remover,
    removerFor: (node) => remover(nodeRemoval.provider ?? (hooks['remove-node'] ? 'hook' : providerByLabels(node))),
    upgrades: eks && eksUpdates({ ...eks, credentials: clusterCredentials(cluster, { origin, clock }) }, clock),
  };
}
