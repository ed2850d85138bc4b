import type { Invariant } from '../../engine/judging/invariant.ts';
import { count, duration, text, type ValuesOf } from '../../engine/trial/params.ts';
import { scenario } from '../../engine/trial/scenario.ts';
import type { Permission, Step } from '../../engine/trial/step.ts';
import { arrange, disrupt, observe, restore } from '../../engine/trial/step.ts';
import { DAEMON_SETS, NODES, PODS, SECRETS } from '../../kubernetes/objects/kinds.ts';
import { k3kAccess } from './access.ts';
import { agentsAreBack, awaitNewAgents, deleteAgents, holdAfterAgents } from './agents.ts';
import { bringUpCluster, checkK3k, removeOurCluster, virtualServer } from './cluster.ts';
import { enterCluster, leaveCluster } from './guest.ts';
import { K3K_CLUSTERS, LINUX_NODES, nodeSelectorOf } from './objects.ts';
import { checkTwoNodes, runNewPods, spreadPods, startOnePod, updateLabel } from './pods.ts';
import { agentsReturn, podsSurviveOn } from './restart-invariants.ts';
import { labelReachesHost, newPodsRun, trackingKeysSurvive } from './sync-invariants.ts';

const NAME = '[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?';

const params = {
  cluster: text('', 'An existing shared-mode k3k cluster to use. By default, one is created and removed.', {
    pattern: new RegExp(`^${NAME}/${NAME}$`),
    expects: 'NAMESPACE/NAME',
  }),
  address: text('', "Where the virtual cluster's API server is. By default, it is reached by port-forward.", {
    pattern: /^https:\/\/([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?\/?$/,
    expects: 'an address such as https://k3k.example.com:6443',
  }),
  version: text('', "The K3s version of a cluster that is created. By default, k3k follows the host's version.", {
    pattern: /^v\d+\.\d+\.\d+[\w.-]*$/,
    expects: 'a K3s image tag such as v1.34.3-k3s1',
  }),
  hold: duration('1m', 'How long after the new agents are Ready the pods must still be untouched.'),
  deadline: duration('2m', 'How soon after the delete request every agent must be replaced and Ready.'),
  sync: duration('1m', 'How soon a change in the virtual cluster must take effect on the host.'),
  startup: duration(
    '5m',
    'How long the virtual cluster, and then our pods, may take to start. Longer is inconclusive.',
  ),
  cleanup: duration('2m', 'How long k3k may take to remove what the run made.'),
};
type Values = ValuesOf<typeof params>;

/** On the host. In the virtual cluster we act as the administrator whose kubeconfig k3k writes. */
const permissions: Permission[] = [
  { resource: K3K_CLUSTERS, verbs: ['create', 'get', 'list', 'watch', 'delete'] },
  { resource: DAEMON_SETS, verbs: ['list', 'watch'] },
  { resource: PODS, verbs: ['get', 'list', 'watch', 'delete'] },
  // A WebSocket opens with a GET; newer API servers ask for create as well.
  { resource: PODS, subresource: 'portforward', verbs: ['get', 'create'] },
  { resource: SECRETS, verbs: ['get'] },
  { resource: NODES, verbs: ['get', 'list'] },
];

const setUp = (values: Values, precondition: NonNullable<Step['precondition']>): Step[] => [
  arrange('Have a virtual cluster with Ready agents', (ctx) => bringUpCluster(ctx, values, values.startup), {
    precondition,
    undo: restore('Remove what the run made through k3k', (ctx) =>
      values.cluster ? leaveCluster(ctx, values, values.cleanup) : removeOurCluster(ctx, values.cleanup),
    ),
  }),
  arrange('Make a namespace in the virtual cluster', (ctx) => enterCluster(ctx, values, values.cleanup)),
];

const restartAndHold = (values: Values): Step[] => [
  disrupt('Delete every agent pod', (ctx) => deleteAgents(ctx, values, values.startup)),
  observe('Wait for new agents to be Ready', (ctx) => awaitNewAgents(ctx, values.deadline)),
  observe('See that the pods are left alone', (ctx) => holdAfterAgents(ctx, values.hold)),
  observe('Run new pods through the new agents', async (ctx) => {
    if (agentsAreBack(ctx)) await runNewPods(ctx, values, values.sync);
  }),
];

const restartInvariants = ({ hold, deadline, sync }: Values): Invariant[] => [
  agentsReturn(deadline),
  podsSurviveOn('host', hold),
  podsSurviveOn('virtual', hold),
  newPodsRun(sync),
];

/** k3k's servers and agents run as root, which the restricted level forbids. In shared mode none is privileged. */
const podSecurity = 'baseline';

export const k3kRestart = scenario({
  name: 'k3k-restart',
  summary: "A pod in a shared-mode k3k cluster lives through an update and a restart of k3k's agents.",
  kind: 'disruptive',
  params,
  needs: { allow: ['restart'], permissions },
  podSecurity,
  access: k3kAccess,
  servers: virtualServer,
  steps: (values) => [
    ...setUp(values, (ctx) => checkK3k(ctx, values)),
    arrange('Run a pod on both sides', (ctx) => startOnePod(ctx, values, values.startup)),
    observe('See a label update reach the host pod', (ctx) => updateLabel(ctx, values.sync)),
    ...restartAndHold(values),
  ],
  invariants: (values) => [labelReachesHost(values.sync), trackingKeysSurvive, ...restartInvariants(values)],
});

const spreadParams = { ...params, nodes: count(100, 'The most nodes that get a pod.', [2, 500]) };

export const k3kRestartAcrossNodes = scenario<typeof spreadParams>({
  name: 'k3k-restart-across-nodes',
  summary: "When k3k's agents restart, none of them deletes the pods of another node.",
  kind: 'disruptive',
  params: spreadParams,
  needs: { allow: ['restart'], permissions },
  podSecurity,
  access: k3kAccess,
  servers: virtualServer,
  steps: (values) => [
    ...setUp(values, async (ctx) => {
      const named = await checkK3k(ctx, values);
      await checkTwoNodes(ctx, named ? nodeSelectorOf(named) : LINUX_NODES);
    }),
    arrange('Run one pod on each node', (ctx) => spreadPods(ctx, values, values.nodes, values.startup)),
    ...restartAndHold(values),
  ],
  invariants: restartInvariants,
});
