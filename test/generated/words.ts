const seconds = (ms) => `${ms / 1000} s`;
const json = (value) => JSON.stringify(value).replaceAll('"', '');

const AMOUNTS_TO = { within: 'no outage', accepted: 'an accepted outage', outage: 'AN OUTAGE' };

function lossInWords({ as, cause, leaves, keeps, ms, replacements, first, meanwhile }) {
  return [
    first && `one pod goes unready, ${stepInWords(first)}, and then`,
    `${cause} leaves ${leaves} ready (it must keep ${keeps})`,
    Number.isFinite(ms) ? `for ${seconds(ms)}` : 'for good',
    replacements && `with any replacements ${replacements}`,
    meanwhile && `and meanwhile ${stepInWords(meanwhile)}`,
    `[${AMOUNTS_TO[as]}]`,
  ]
    .filter(Boolean)
    .join(' ');
}

const STEPS = {
  pause: ({ ms }) => `wait ${seconds(ms)}`,
  scale: ({ to, removesNodes }) => `scale to ${to}${removesNodes ? ' by removing nodes' : ''}`,
  rollout: ({ pace, how, as }) => `begin a ${pace} rollout (${how})${as ? ` for good [${AMOUNTS_TO[as]}]` : ''}`,
  release: () => 'the new pods get ready',
  partition: ({ to }) => `set the partition to ${to}`,
  edit: ({ what }) => `edit ${what}`,
  restart: () => 'one container restarts',
  break: ({ pods, cause }) => `${pods} fail for good (${cause})`,
  lose: lossInWords,
  delete: ({ propagation }) => `delete it (${propagation})`,
  stall: ({ ms }) => `a STALL of ${seconds(ms)} begins`,
  gap: ({ ms }) => `a GAP of ${seconds(ms)} begins`,
};

const stepInWords = (step) => STEPS[step.do]?.(step) ?? step.do;

function workloadInWords(workload) {
  const { kind, namespace, name, replicas, strategy, budget, maxDowntime, before, steps } = workload;
  const facts = [
    `${replicas} replicas`,
    workload.start,
    strategy && json(strategy),
    workload.isParallel && 'Parallel',
    workload.hasService && 'a Service',
    budget && `budget (${budget.form}) ${json(budget.spec)}`,
    workload.sharesBudgetOf && `under the budget of ${workload.sharesBudgetOf}`,
    maxDowntime && `max-downtime ${seconds(maxDowntime.ms)} on the ${maxDowntime.on}`,
    !workload.isGuarded && 'outside the selector',
  ];
  return [
    `  ${kind} ${namespace}/${name}: ${facts.filter(Boolean).join(', ')}`,
    before.length > 0 && `    before the guard: ${before.map(stepInWords).join('; ')}`,
    steps.length > 0 && `    under the guard: ${steps.map(stepInWords).join('; ')}`,
  ];
}

export function storyInWords({ seed, truth, scope, graceMs, namespaces, workloads }) {
  return [
    `seed ${seed}: ${truth}; guarded by ${scope}, with a grace of ${seconds(graceMs)}`,
    ...namespaces.map(({ name, maxDowntimeMs: ms }) => ms && `  namespace ${name}: max-downtime ${seconds(ms)}`),
    ...workloads.flatMap(workloadInWords),
    truth === 'all deleted' && '  at the end the namespaces are deleted',
  ]
    .filter(Boolean)
    .join('\n');
}
