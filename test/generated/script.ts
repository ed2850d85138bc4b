import { budgetFloor, mustKeep, takenByRollout } from './requirements.ts';

// Writes what is done to one workload. A step that loses pods says, by construction, what that amounts to:
//   within    it keeps what it must
//   accepted  it does not, but for less than `grace` or its max-downtime
//   outage    it does not for longer than that, or its pods never come back

const SETTLE = { do: 'settle' };
const FOR_GOOD = Number.POSITIVE_INFINITY;
/** A pod that is deleted up to 3 s before a scale-down or a rollout is taken for part of it, and watches lag. */
const APART_MS = 5500;

export function scriptFor(workload, { limitMs, isVictim, mustStay }, { random, profile }) {
  const { kind, strategy, failing } = workload;
  const { isReal, marginMs, longestMs } = profile;
  const sizes = [workload.replicas];
  const before = [];
  const steps = [];
  let partition = strategy?.rollingUpdate?.partition ?? 0;
  // A second crash is answered with CrashLoopBackOff, which is no longer ordinary.
  let hasCrashed = workload.start === 'restarted';

  const replicas = () => sizes.at(-1);
  const ready = () => replicas() - failing;
  const keeps = () => mustKeep(workload, sizes, workload.start !== 'appears' && !before.some(({ pace }) => pace));
  const pause = (least = 300, most = isReal ? 1000 : 4000) => ({ do: 'pause', ms: random.between(least, most) });
  const canScale = () => kind !== 'Pod' && !failing;
  const canRoll = () => !failing && (strategy || kind === 'Rollout' || (kind === 'Database' && ready() > keeps().most));
  const canHoldRollout = () => canRoll() && kind !== 'Database' && partition === 0 && strategy?.type !== 'OnDelete';
  const leftByRollout = () => replicas() - takenByRollout(workload, replicas());
  const rollout = (pace) => ({ do: 'rollout', pace, how: isReal ? 'restart' : random.pick(['restart', 'image']) });
  const edit = () => ({ do: 'edit', what: random.pick(['annotation', 'label', "a pod's label"]) });

  /** A rollout that is the first step may as well have begun before the guard, if it leaves a pod to judge by. */
  function begin(step) {
    const isEarly = steps.length === 0 && workload.start === 'healthy' && leftByRollout() > 0 && random.chance(0.4);
    if (isEarly) before.push(step, { do: 'pause', ms: random.between(50, 1500) });
    else steps.push(pause(), step);
  }

  function scale(least = 1) {
    // An operator's scale cannot be read, so going below what it must keep is no different from an outage.
    const from = kind === 'Database' ? Math.min(replicas(), Math.max(least, keeps().most)) : least;
    const choices = Array.from({ length: profile.mostReplicas - from + 1 }, (_, index) => from + index);
    const to = random.pick(choices.filter((size) => size !== replicas())) ?? replicas();
    const isDown = to < replicas();
    sizes.push(to);
    return { do: 'scale', to, isDown, removesNodes: kind === 'DaemonSet' && isDown && !isReal && random.chance(0.5) };
  }

  function causeOf(leaves, { isOutage = false, isForGood = false } = {}) {
    const comesBack = kind !== 'Pod' || isForGood;
    const cause = random.weighted({
      unready: 4,
      crash: (isOutage || !hasCrashed) && 2,
      eviction: comesBack && budgetFloor(workload, replicas()) <= leaves && (isOutage ? 4 : 8),
      deletion: kind !== 'Pod' && 3,
      'node pressure': comesBack && !isReal && 0.5,
      'node loss': !isReal && 1.5,
      // A DaemonSet wants one pod fewer when a node goes.
      'node removal': isOutage && comesBack && !isReal && kind !== 'DaemonSet' && 1,
    });
    hasCrashed ||= cause === 'crash';
    return cause;
  }

  function lossWithin(from = ready()) {
    const { most } = keeps();
    const leaves = random.between(most, from - 1);
    const ms = random.between(200, longestMs);
    return { do: 'lose', as: 'within', cause: causeOf(leaves), leaves, keeps: most, ms };
  }

  function acceptedLoss() {
    const { most } = keeps();
    const leaves = random.between(0, most - 1);
    const loss = { do: 'lose', as: 'accepted', cause: 'unready', leaves, keeps: most };
    if (!isReal && random.chance(0.06)) return { ...loss, ms: limitMs - random.between(200, marginMs), isClose: true };
    const recoveryMs = 2 * workload.stopMs + (ready() - leaves) * (workload.startMs + 1500);
    const roomMs = limitMs - marginMs - recoveryMs;
    if (roomMs > 500) return { ...loss, cause: causeOf(leaves), ms: random.between(200, roomMs) };
    return { ...loss, ms: random.between(200, limitMs - marginMs - 500) };
  }

  const ordinary = {
    scale: () => steps.push(pause(), scale(), SETTLE),
    scaleToZero() {
      sizes.push(0);
      steps.push(pause(), { do: 'scale', to: 0, isDown: true }, SETTLE, pause(), scale(), SETTLE);
    },
    rollout() {
      begin(rollout('normal'));
      steps.push(SETTLE);
      if (partition === 0 || random.chance(0.5)) return;
      partition = 0;
      steps.push(pause(), { do: 'partition', to: 0 }, SETTLE);
    },
    slowRollout() {
      begin(rollout('slow'));
      steps.push(pause(1000, longestMs));
      // A budget counts the replicas of both of a Rollout's ReplicaSets, which raises its floor meanwhile.
      const hasSpare = leftByRollout() > keeps().most && !(kind === 'Rollout' && workload.budget);
      if (hasSpare && random.chance(0.5)) steps.push(lossWithin(leftByRollout()));
      steps.push({ do: 'release' }, SETTLE);
    },
    undoneRollout() {
      begin(rollout('stuck'));
      steps.push(pause(1000, longestMs), { do: 'undo' }, SETTLE);
    },
    pausedRollout: () => steps.push(pause(), rollout('paused'), pause(), { do: 'resume' }, SETTLE),
    edit: () => steps.push(pause(), edit()),
    lossWithin: () => steps.push(pause(), lossWithin(), SETTLE),
    acceptedLoss: () => steps.push(pause(), acceptedLoss(), SETTLE),
  };

  function addOrdinary() {
    const choice = random.weighted({
      scale: canScale() && 4,
      scaleToZero: canScale() && kind !== 'Database' && kind !== 'DaemonSet' && 0.7,
      rollout: canRoll() && 5,
      slowRollout: canHoldRollout() && 1.5,
      undoneRollout: canHoldRollout() && 1,
      pausedRollout: kind === 'Deployment' && canRoll() && 0.4,
      edit: 2,
      lossWithin: ready() > keeps().most && 5,
      acceptedLoss: limitMs > 0 && keeps().most > 0 && 6,
    });
    ordinary[choice]();
  }

  function outage({ takesAll = false, isForGood = random.chance(0.25), ...more } = {}) {
    const { least } = keeps();
    const forGood = isForGood || least === 0;
    let leaves = takesAll || least === 0 || random.chance(0.4) ? 0 : least - 1;
    const isPartial = forGood && !takesAll && kind !== 'Database' && random.chance(0.3);
    if (isPartial) leaves = ready() - 1;
    const cause = causeOf(leaves, { isOutage: true, isForGood: forGood });
    const isClose = !forGood && limitMs > 0 && !isReal && random.chance(0.06);
    const brief = !isReal && random.chance(0.2) ? random.between(20, 1000) : random.between(1500, longestMs);
    const over = isClose ? random.between(200, marginMs) : marginMs + 1000 + random.between(0, longestMs / 2);
    const replacements = isReal ? 'unready' : random.pick(['unready', 'unschedulable', 'refused']);
    return {
      do: 'lose',
      as: 'outage',
      cause,
      leaves,
      keeps: takesAll ? 1 : least,
      ms: forGood ? FOR_GOOD : limitMs > 0 ? limitMs + over : brief,
      replacements,
      isClose,
      // The manual says that these cannot be told from what the controller meant to do.
      mayBeDeliberate: cause === 'deletion' && (kind === 'Database' || kind === 'Rollout'),
      ...more,
    };
  }

  function duringRollout(pace, end) {
    begin(rollout(pace));
    const loss = outage({ takesAll: pace !== 'paused', setting: `during a ${pace} rollout` });
    steps.push(pause(1000, 3000), loss);
    if (loss.ms !== FOR_GOOD) steps.push(pause(APART_MS, APART_MS), { do: end });
  }

  const outages = {
    plain: () => steps.push(pause(), outage()),
    stuckRollout: () => duringRollout('stuck', 'undo'),
    slowRollout: () => duringRollout('slow', 'release'),
    pausedRollout: () => duringRollout('paused', 'resume'),
    afterEdit: () => steps.push(pause(), outage({ setting: 'after an edit', first: edit() })),
    afterScaling() {
      const step = scale(2);
      steps.push(pause(), step, pause(0, 500), outage({ takesAll: true, setting: 'just after scaling' }));
    },
    beforeScaling() {
      const loss = outage({ takesAll: true, setting: 'while scaling' });
      steps.push(pause(), { ...loss, meanwhile: scale(2) });
    },
    stuckForGood() {
      const isAbrupt = kind === 'Rollout';
      steps.push(pause(), { ...rollout('stuck'), as: 'outage', ms: FOR_GOOD, isAbrupt, mayBeDeliberate: isAbrupt });
    },
  };

  /** Returns whether the workload recovers. */
  function addOutage() {
    const mustKeepOne = keeps().least > 0;
    const survivesRollout = mustKeepOne && canHoldRollout() && leftByRollout() > 0;
    const scales = mustKeepOne && canScale() && kind !== 'DaemonSet' && kind !== 'Database';
    const choice = random.weighted({
      plain: 10,
      stuckRollout: survivesRollout && 2.5,
      slowRollout: survivesRollout && 2.5,
      pausedRollout: mustKeepOne && kind === 'Deployment' && canRoll() && 1,
      afterEdit: ready() > 1 && 1.5,
      afterScaling: scales && 1.5,
      beforeScaling: scales && 1,
      stuckForGood: canHoldRollout() && (kind === 'Rollout' || leftByRollout() < replicas()) && 1.5,
    });
    outages[choice]();
    return steps.every(({ ms }) => ms !== FOR_GOOD);
  }

  if (workload.start === 'appears') steps.push(pause(), { do: 'create' }, SETTLE);
  if (workload.start === 'restarted') before.push({ do: 'restart' }, SETTLE);
  if (failing) before.push({ do: 'break', pods: failing, cause: isReal ? 'crash' : random.pick(['crash', 'unready']) });

  const count = isVictim ? random.between(0, profile.mostSteps - 1) : random.between(1, profile.mostSteps);
  for (let step = 0; step < count; step++) addOrdinary();
  if (isVictim) {
    if (!addOutage()) return { before, steps };
    steps.push(SETTLE);
    if (isReal || random.chance(0.7)) return { before, steps };
    steps.push(pause(APART_MS, APART_MS + 2000));
    addOrdinary();
  }
  if (!mustStay && !workload.budget?.partner && random.chance(kind === 'Database' ? 0.05 : 0.15)) {
    steps.push(pause(), { do: 'delete', propagation: random.pick(['Background', 'Foreground']) });
  } else if (
    steps.at(-1) === SETTLE &&
    ['scale', 'rollout'].includes(steps.at(-2)?.do) &&
    !isReal &&
    random.chance(0.15)
  ) {
    // The guard's last wait then finds the work still under way.
    steps.pop();
  }
  return { before, steps };
}
