import { randomOf } from './random.ts';
import { scriptFor } from './script.ts';

// A story is plain data: workloads, and for each a script of what is done to it before and under the guard.
// `Rollout` is Argo's, which owns ReplicaSets. `Database` stands for an operator that owns its pods.

export const KINDS = {
  Deployment: 8,
  StatefulSet: 4,
  DaemonSet: 3,
  ReplicaSet: 1,
  ReplicationController: 1,
  Rollout: 1.5,
  Database: 1.5,
  Pod: 1,
};

export const SIMULATED = {
  isReal: false,
  mostReplicas: 5,
  mostSteps: 3,
  graces: [5000, 10_000],
  maxDowntimes: [15_000, 30_000],
  longestMs: 20_000,
  deadlineMs: 60_000,
  /** What a length is kept clear of a limit by: a probe each second, and a watch that lags by another. */
  marginMs: 2500,
};

/** Smaller and shorter, and with nothing that would hurt the other stories on the same nodes. */
export const ON_THE_LAB = {
  isReal: true,
  mostReplicas: 3,
  mostSteps: 2,
  graces: [6000],
  maxDowntimes: [8000],
  longestMs: 5000,
  deadlineMs: 20_000,
  marginMs: 3000,
};

const NAMES = ['web', 'api', 'cache', 'queue'];

const rolling = (rollingUpdate) => ({ type: 'RollingUpdate', rollingUpdate });

function strategyFor(kind, replicas, random) {
  if (kind === 'Deployment') {
    const [maxSurge, maxUnavailable] = random.pick([
      ['25%', '25%'],
      ['25%', '25%'],
      [1, 0],
      [0, 1],
      [1, 1],
      [2, '50%'],
      [0, 2],
      ['100%', 0],
    ]);
    return random.chance(0.15) ? { type: 'Recreate' } : rolling({ maxSurge, maxUnavailable });
  }
  if (kind !== 'StatefulSet' && kind !== 'DaemonSet') return undefined;
  if (random.chance(0.1)) return { type: 'OnDelete' };
  if (kind === 'StatefulSet') return rolling({ partition: random.chance(0.3) ? random.between(1, replicas) : 0 });
  const maxUnavailable = random.pick([1, 1, 2, '50%', 0]);
  return rolling({ maxUnavailable, maxSurge: maxUnavailable === 0 ? 1 : 0 });
}

function budgetFor(kind, replicas, random) {
  // The disruption controller can work out the other forms only for a controller whose scale it can read.
  const hasScale = !['DaemonSet', 'Database', 'Pod'].includes(kind);
  const form = random.weighted({
    absent: 7,
    minAvailable: 4,
    maxUnavailable: hasScale && 3,
    percentage: hasScale && 2,
    idle: 1,
    short: 1,
    shared: hasScale && 2,
  });
  const specs = {
    minAvailable: () => ({ minAvailable: random.between(Math.max(1, replicas - 2), replicas) }),
    maxUnavailable: () => ({ maxUnavailable: random.pick([0, 1, 1, 1, 2]) }),
    percentage: () => ({ [random.pick(['minAvailable', 'maxUnavailable'])]: random.pick(['25%', '50%', '75%']) }),
    idle: () => ({ minAvailable: 2 }),
    short: () => ({ minAvailable: replicas + 1 }),
    shared: () => random.pick([{ minAvailable: replicas + 1 }, { minAvailable: 2 }, { maxUnavailable: 1 }]),
  };
  if (form === 'absent') return undefined;
  const partner = form === 'shared' ? { replicas: 2, ready: random.chance(0.35) ? 0 : 2 } : undefined;
  return { form, spec: specs[form](), partner };
}

function plainWorkload(kind, name, namespace, replicas, { random, profile }) {
  return {
    kind,
    name,
    namespace,
    replicas,
    strategy: strategyFor(kind, replicas, random),
    startMs: random.between(100, profile.isReal ? 500 : 3000),
    stopMs: random.pick(profile.isReal ? [0] : [50, 300, 1000, 5000]),
    exitCode: random.pick([0, 143]),
    hasService: false,
    isGuarded: true,
    failing: 0,
    start: 'healthy',
    before: [],
    steps: [],
  };
}

function drawWorkload(name, namespace, isFirst, context) {
  const { random, profile } = context;
  const kind = random.weighted(KINDS);
  const replicas = kind === 'Pod' || random.chance(0.2) ? 1 : random.between(2, profile.mostReplicas);
  const start = random.weighted({
    healthy: 12,
    restarted: 1.5,
    'one pod failing': replicas > 2 && 1.5,
    appears: !isFirst && 4,
  });
  const on = random.pick(kind === 'Rollout' || kind === 'Database' ? ['pods'] : ['workload', 'pods']);
  return {
    ...plainWorkload(kind, name, namespace, replicas, context),
    isParallel: kind === 'StatefulSet' && random.chance(0.3),
    hasService: random.chance(0.5),
    budget: budgetFor(kind, replicas, random),
    maxDowntime: random.chance(0.12) ? { on, ms: random.pick(profile.maxDowntimes) } : undefined,
    start,
    failing: Number(start === 'one pod failing'),
  };
}

function sickened(workload, { random, profile }) {
  const cause = profile.isReal ? 'crash' : random.pick(['crash', 'unready']);
  return { ...workload, start: 'sick', before: [{ do: 'break', pods: workload.replicas, cause }] };
}

/** Workloads that no verdict may blame. */
function neighboursOf(workloads, { selector, namespace }, context) {
  const { random } = context;
  const plain = (kind, name, where = namespace) => plainWorkload(kind, name, where, 2, context);
  const pause = () => ({ do: 'pause', ms: random.between(0, 4000) });
  const neighbours = workloads
    .filter(({ budget }) => budget?.partner)
    .map((each) => {
      const partner = { ...plain('Deployment', `${each.name}-worker`, each.namespace), sharesBudgetOf: each.name };
      return each.budget.partner.ready === 0 ? sickened(partner, context) : partner;
    });
  if (random.chance(0.12))
    neighbours.push(sickened(plain(random.pick(['Deployment', 'StatefulSet']), 'sick'), context));
  if (random.chance(0.15)) {
    const run = { do: 'create' };
    const scripts = random.chance(0.3) ? { before: [run, pause()] } : { steps: [pause(), run] };
    const job = { start: 'appears', runMs: random.between(1000, 5000), exitCode: random.pick([0, 0, 1]) };
    neighbours.push({ ...plain('Job', 'report'), ...job, ...scripts });
  }
  if (selector && random.chance(0.2)) {
    const steps = [pause(), { do: 'break', pods: 2, cause: 'unready' }];
    neighbours.push({ ...plain('Deployment', 'other-team'), isGuarded: false, steps });
  }
  return neighbours;
}

/** Half the time it begins just before pods are lost, which is where it can mislead. */
function interrupt(workload, how, { random, profile }) {
  const { steps } = workload;
  const loss = steps.findLastIndex((step) => step.do === 'lose');
  const isAimed = loss >= 0 && random.chance(0.5);
  const covers = isAimed && Number.isFinite(steps[loss].ms) && random.chance(0.6) ? steps[loss].ms + 2000 : 0;
  const ms = covers + random.between(2000, covers ? 4000 : Math.max(8000, profile.longestMs));
  const pauses = steps.flatMap((step, index) => (step.do === 'pause' ? index : []));
  const at = isAimed ? loss : random.pick([0, ...pauses]);
  steps.splice(at, 0, { do: how, ms, isAimed });
}

/** `prefix` begins the names of its namespaces, and is the value of the label that its selector asks for. */
export function storyOf(seed: number, profile = SIMULATED, prefix = 'shop') {
  const random = randomOf(`story ${seed}`);
  const context = { random, profile };
  const truth = random.weighted({ ordinary: 50, outage: 49, 'all deleted': 0.6 });
  const scope = random.weighted({ namespaces: 6, selector: 3, both: 1 });
  const selector = scope === 'namespaces' ? '' : `team=${prefix}`;
  const graceMs = random.chance(0.2) ? random.pick(profile.graces) : 0;
  const namespaces = [{ name: prefix }, ...(random.chance(0.25) ? [{ name: `${prefix}-2` }] : [])];
  for (const each of namespaces) if (random.chance(0.06)) each.maxDowntimeMs = random.pick(profile.maxDowntimes);

  const count = Number(random.weighted({ 1: 5, 2: 4, 3: !profile.isReal && 1 }));
  const victims = truth === 'outage' ? [random.between(0, count - 1)] : [];
  if (truth === 'outage' && random.chance(0.08)) victims.push(random.between(0, count - 1));
  const workloads = NAMES.slice(0, count).map((name, index) => {
    let namespace = index === 0 ? namespaces[0] : random.pick(namespaces);
    const workload = drawWorkload(name, namespace.name, index === 0, context);
    if (workload.start === 'appears' && scope === 'selector' && random.chance(0.6)) {
      namespace = { name: `${prefix}-${name}`, appears: true };
      workload.namespace = namespace.name;
      workload.bringsNamespace = true;
      if (workload.budget?.partner) workload.budget = undefined;
    }
    // The manual does not say which of two annotations wins.
    if (namespace.maxDowntimeMs) workload.maxDowntime = undefined;
    const limitMs = workload.maxDowntime?.ms ?? namespace.maxDowntimeMs ?? graceMs;
    // The first workload stays, so that there is always one to judge.
    const role = { limitMs, isVictim: victims.includes(index), mustStay: index === 0 };
    return { ...workload, ...role, ...scriptFor(workload, role, context) };
  });

  const interruption = random.weighted({ none: 70, stall: 15, gap: 15 });
  if (interruption !== 'none') interrupt(workloads[victims[0] ?? 0], interruption, context);
  return {
    seed,
    prefix,
    truth,
    interruption,
    scope,
    selector,
    namespaces,
    graceMs,
    deadlineMs: profile.deadlineMs,
    workloads: [...workloads, ...neighboursOf(workloads, { selector, namespace: prefix }, context)],
  };
}

export const namedNamespaces = ({ scope, namespaces }): string[] =>
  scope === 'selector' ? [] : namespaces.map(({ name }) => name);
