import { KINDS } from './story.ts';

// What the mix of stories must contain, so that a change to its weights cannot empty a case unnoticed.

const each = (prefix, names) => names.map((name) => `${prefix} ${name}`);
const ROLLING = ['Deployment', 'StatefulSet', 'DaemonSet', 'Rollout'];
const CAUSES = ['unready', 'crash', 'eviction', 'deletion', 'node pressure', 'node loss'];

export const FEATURES = [
  ...['ordinary', 'outage', 'outage in a gap', 'outage in a stall'].flatMap((what) =>
    each(`${what}:`, Object.keys(KINDS)),
  ),
  ...each('scale:', [...ROLLING, 'ReplicaSet', 'ReplicationController', 'Database']),
  ...each('rollout:', [...ROLLING, 'Database']),
  ...each('rollout before the guard:', ROLLING),
  ...each('rollout that is', ['normal', 'slow', 'stuck', 'paused']),
  ...each('rollout by', ['RollingUpdate', 'Recreate', 'OnDelete', 'partition']),
  ...['within', 'accepted', 'outage'].flatMap((as) => each(`${as} by`, CAUSES)),
  ...each('outage', ['by node removal', 'for good', 'for a time', 'close to its limit', 'by a stuck rollout']),
  ...each('outage during a', ['stuck rollout', 'slow rollout', 'paused rollout']),
  ...each('outage', ['after an edit', 'just after scaling', 'while scaling']),
  ...each('outage that began', ['healthy', 'restarted', 'one pod failing', 'appears']),
  ...['ordinary', 'outage'].flatMap((what) => [
    ...each(`${what} with budget`, [
      'absent',
      'minAvailable',
      'maxUnavailable',
      'percentage',
      'idle',
      'short',
      'shared',
    ]),
    ...each(`${what} with`, ['a Service', 'no Service', 'grace', 'max-downtime']),
    ...each(`${what} guarded by`, ['namespaces', 'selector', 'both']),
  ]),
  ...each('step', ['edit', 'create', 'delete', 'undo', 'stall', 'gap']),
  ...each('neighbour', ['Job', 'sick', 'outside the selector']),
  'scale to 0',
  'new namespace',
  'all deleted',
];

function featuresOfStep(step, { kind, strategy, start }) {
  const { as, cause, ms, setting, pace } = step;
  const strategyName = strategy?.rollingUpdate?.partition ? 'partition' : strategy?.type;
  return [
    `step ${step.do}`,
    `${step.do}: ${kind}`,
    step.do === 'scale' && `scale to ${step.to}`,
    ...(pace ? [`rollout that is ${pace}`, `rollout by ${strategyName}`] : []),
    as && `${as} by ${cause ?? 'a stuck rollout'}`,
    ...(as === 'outage'
      ? [
          Number.isFinite(ms) ? 'outage for a time' : 'outage for good',
          `outage that began ${start}`,
          setting && `outage ${setting}`,
          step.isClose && 'outage close to its limit',
        ]
      : []),
  ];
}

function featuresOfWorkload(workload, story) {
  const { kind, steps, before, budget, limitMs } = workload;
  if (limitMs === undefined) {
    return [
      `neighbour ${kind}`,
      `neighbour ${workload.start}`,
      !workload.isGuarded && 'neighbour outside the selector',
    ];
  }
  const what = workload.isVictim ? 'outage' : 'ordinary';
  const aimed = steps.find(({ isAimed }, index) => isAimed && steps[index + 1].as === 'outage');
  return [
    `${what}: ${kind}`,
    aimed && `outage in a ${aimed.do}: ${kind}`,
    `${what} with budget ${budget?.form ?? 'absent'}`,
    `${what} with ${workload.hasService ? 'a' : 'no'} Service`,
    limitMs > 0 && `${what} with ${limitMs === story.graceMs ? 'grace' : 'max-downtime'}`,
    `${what} guarded by ${story.scope}`,
    workload.bringsNamespace && 'new namespace',
    before.some((step) => step.do === 'rollout') && `rollout before the guard: ${kind}`,
    ...steps.flatMap((step) => featuresOfStep(step, workload)),
  ];
}

export const featuresOf = (story) =>
  new Set([story.truth, ...story.workloads.flatMap((workload) => featuresOfWorkload(workload, story))]);
