import { count, duration } from '../../engine/params.ts';
import { arrange, disrupt, observe, restore, scenario } from '../../engine/scenario.ts';
import { displacedRecover, nodeUncordoned, podsReturn } from '../../invariants/node-drain.ts';
import { BUDGETS, DEPLOYMENTS, NODES } from '../../objects/kinds.ts';
import { DISPLACED_PERMISSIONS, settle } from '../../steps/displaced.ts';
import { DRAIN_PERMISSIONS, previewDrain } from '../../steps/drain.ts';
import { awaitOthers } from '../../steps/drain-recovery.ts';
import { drainResidents, reopenNode, undoDrain } from '../../steps/drain-residents.ts';
import { chooseDrainSite, settleResidents } from '../../steps/drain-site.ts';
import { protect } from '../../steps/evictions.ts';
import { firstSpareNode } from '../../steps/node-choice.ts';
import { startup } from '../../steps/pods.ts';
import { availabilityHolds } from './minimum-available.ts';

export const nodeDrain = scenario({
  name: 'node-drain',
  summary: "A drain moves a Deployment's pods to other nodes, and never takes more than its budget allows.",
  params: {
    pods: count(3, "The Deployment's replicas. Its budget lets one go at a time.", [2, 10]),
    timeout: duration('10m', 'How long the drain may take. Longer is inconclusive.'),
    deadline: duration('2m', 'How soon each evicted pod must be replaced, and the uncordoned node be open to pods.'),
    recovery: duration('10m', "How soon after the uncordon other people's displaced workloads must be ready."),
    settle,
    startup,
  },
  needs: {
    allow: ['drain'],
    permissions: [
      ...DRAIN_PERMISSIONS,
      ...DISPLACED_PERMISSIONS,
      { resource: NODES, verbs: ['list', 'watch'] },
      { resource: DEPLOYMENTS, verbs: ['create', 'list', 'watch', 'delete'] },
      { resource: BUDGETS, verbs: ['create', 'list', 'watch'] },
    ],
    cluster: (run) => firstSpareNode(run, 'drained', async () => undefined),
  },
  preview: async (run, { pods }) => previewDrain(run, (await chooseDrainSite(run, pods)).node),
  steps: (params) => [
    arrange('Choose a node, and where its pods can go', (run) => chooseDrainSite(run, params.pods)),
    arrange('Run a Deployment on the node', (run) => settleResidents(run, params.pods, params.startup)),
    arrange('Protect it with a budget that lets one pod go', (run) =>
      protect(run, { minAvailable: params.pods - 1, healthy: params.pods }),
    ),
    disrupt('Cordon and drain the node', (run) => drainResidents(run, params)),
    restore('Uncordon the node', (run) => reopenNode(run, params.deadline)),
    observe('Wait for the displaced workloads', (run) => awaitOthers(run, params)),
  ],
  undo: (params) => restore('Leave the node open and the workloads whole', (run) => undoDrain(run, params)),
  invariants: ({ pods, deadline, recovery }) => [
    availabilityHolds(pods - 1),
    podsReturn(deadline),
    nodeUncordoned(deadline),
    displacedRecover(recovery),
  ],
});
