import { MISSING_IMAGE } from './manifests.ts';
import { conditionOf, hasEnded, isTerminating } from './objects.ts';

const FIRST_BACK_OFF_MS = 10_000;
const CREATING = { waiting: { reason: 'ContainerCreating' } };
const BACKING_OFF = { waiting: { reason: 'CrashLoopBackOff', message: 'back-off restarting failed container' } };

/** The pod's conditions with one set. Its transition time moves only if its status does. */
export function withCondition(api, pod, type, status, reason = undefined, message = undefined) {
  const old = conditionOf(pod, type);
  const lastTransitionTime = old?.status === status ? old.lastTransitionTime : api.timestamp();
  const others = pod.status.conditions?.filter((each) => each !== old) ?? [];
  return [...others, { type, status, reason, message, lastTransitionTime }];
}

/** Runs one pod that has been bound to a node, and reports its status. */
export function runPod(api, bound, { stopMs, exitCode, runMs }, random) {
  const { uid } = bound.metadata;
  const [{ name, image }] = bound.spec.containers;
  const startTime = api.timestamp();
  const isJob = bound.spec.restartPolicy === 'Never';
  let phase = 'Pending';
  let state = CREATING;
  let lastState = {};
  let restartCount = 0;
  let isHealthy = isJob;
  let isBroken = false;
  let isStopping = false;
  let isCutOff = false;

  function report(more = undefined) {
    if (isCutOff) return;
    const ready = state.running !== undefined && isHealthy;
    const containerID = phase === 'Pending' ? undefined : `containerd://${uid}-${restartCount}`;
    const reason = ready
      ? undefined
      : ({ Succeeded: 'PodCompleted', Failed: 'PodFailed' }[phase] ?? 'ContainersNotReady');
    api.update(bound, (pod) => ({
      status: {
        phase,
        reason: more?.reason ?? pod.status.reason,
        message: more?.message ?? pod.status.message,
        startTime,
        conditions: withCondition(api, pod, 'Ready', ready ? 'True' : 'False', reason),
        containerStatuses: [{ name, image, ready, restartCount, containerID, state, lastState }],
      },
    }));
  }

  const later = (ms, run) => api.after(ms, () => isStopping || run());

  function exit(code) {
    const reason = code === 0 ? 'Completed' : 'Error';
    state = {
      terminated: { exitCode: code, reason, startedAt: state.running?.startedAt, finishedAt: api.timestamp() },
    };
  }

  function end(code, more = undefined) {
    isStopping = true;
    if (state.running) exit(code);
    phase = state.terminated?.exitCode === 0 && !more ? 'Succeeded' : 'Failed';
    report(more);
  }

  function start() {
    phase = 'Running';
    state = { running: { startedAt: api.timestamp() } };
    report();
    if (isJob) later(runMs, () => end(exitCode));
    if (isBroken) later(500, crash);
  }

  function failToPull(reason) {
    state = { waiting: { reason, message: `Back-off pulling image "${image}"` } };
    report();
  }

  /** The first restart is at once, and the back-off doubles from the second. */
  function crash() {
    if (!state.running) return;
    isHealthy = false;
    exit(1);
    report();
    const exited = state;
    if (restartCount > 0) {
      later(1000, () => {
        [lastState, state] = [exited, BACKING_OFF];
        report();
      });
    }
    later(restartCount > 0 ? FIRST_BACK_OFF_MS * 2 ** (restartCount - 1) : random.between(200, 1000), () => {
      lastState = exited;
      restartCount++;
      start();
    });
  }

  function finishDeletion() {
    if (isCutOff) return api.after(1000, finishDeletion);
    const pod = api.current(bound);
    if (pod && !hasEnded(pod)) end(exitCode);
    return api.after(random.between(10, 400), () => {
      api.update(bound, ({ metadata }) => ({ metadata: { ...metadata, deletionGracePeriodSeconds: 0 } }));
      api.erase(bound);
    });
  }

  later(random.between(5, 30), report);
  later(random.between(300, 800), () => {
    if (image !== MISSING_IMAGE) return start();
    failToPull('ErrImagePull');
    return later(2000, () => failToPull('ImagePullBackOff'));
  });

  return {
    setHealthy(value) {
      const pod = api.current(bound);
      if (!pod || hasEnded(pod) || (isTerminating(pod) && !isCutOff)) return;
      const isNews = isCutOff || (isHealthy !== value && state.running);
      isHealthy = value;
      isCutOff = false;
      if (isNews) report();
    },
    crash(isForGood) {
      isBroken = isForGood;
      crash();
    },
    /** Its node has stopped answering. The node controller marks it unready, and leaves its containers' statuses. */
    cutOff() {
      isCutOff = true;
      api.update(bound, (pod) => ({
        status: { ...pod.status, conditions: withCondition(api, pod, 'Ready', 'False') },
      }));
    },
    evictForPressure: () => end(137, { reason: 'Evicted', message: 'The node was low on resource: memory.' }),
    stop() {
      isStopping = true;
      api.after(state.running ? stopMs : 20, finishDeletion);
    },
  };
}
