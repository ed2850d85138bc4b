import { formatDuration } from '../../base/duration.ts';
import type { Invariant, Judgement } from '../../engine/judging/invariant.ts';
import { isDeparture, OUR_PODS } from '../../engine/judging/pods.ts';
import { isReady } from '../../kubernetes/objects/pod-state.ts';
import { caseInvariant, doubt, exitCodeOnDeletion, fault, HELD, judgeReached, type PodHistory } from './history.ts';
import { EXIT, hasRestarted, isRunning, LINGER, preparedMark, restartsOf } from './record.ts';

function judgeReadiness(history: PodHistory, within: number): Judgement[] {
  const { life, created, when } = history;
  const started = life.find(({ object }) => isRunning(object));
  return [
    judgeReached(history, {
      holds: isReady,
      since: started && { ...started, notBefore: created.notBefore },
      within,
      missed: 'was not Ready',
      cause: 'its start, with a probe that passes',
    }),
    judgeReached(history, {
      holds: (pod) => !isReady(pod),
      since: when('fail-probe'),
      within,
      missed: 'was still Ready',
      cause: 'its probe began to fail',
    }),
    judgeReached(history, {
      holds: isReady,
      since: when('pass-probe'),
      within,
      missed: 'was not Ready',
      cause: 'its probe passed again',
    }),
  ];
}

/** Its startup probe never passes, so it must not be Ready. Once it is deleted, a kubelet may count that probe as passed. */
function judgeNeverReady(history: PodHistory): Judgement {
  const ready = history.life.find((change) => !isDeparture(change) && isReady(change.object));
  return ready ? fault(history, 'was Ready, though its startup probe had never passed', ready.at) : HELD;
}

export const readinessFollowsProbe = (deadline: number): Invariant =>
  caseInvariant({
    id: 'readiness-follows-probe',
    guarantee: "a pod's readiness follows its probes",
    kind: 'deadline',
    summary: 'readiness followed a probe that passed, failed and passed again',
    judges: { readiness: (history) => judgeReadiness(history, deadline), starting: judgeNeverReady },
  });

function judgeTerminating(history: PodHistory): Judgement {
  const { timeline, pod, life } = history;
  const deleted = history.when('delete');
  if (!deleted || !timeline.marked(preparedMark(pod.name)))
    return doubt(history, 'was not Ready when it was to be deleted');
  if (life.filter(isDeparture).some(({ object }) => !isReady(object) && isRunning(object))) return HELD;
  const code = exitCodeOnDeletion(history, 'main');
  const stayed = `stayed Ready for ${formatDuration(LINGER)} while it stopped`;
  const at = life.at(-1)?.at;
  if (code === EXIT.notProbed && timeline.gaps(OUR_PODS, deleted.notBefore).length === 0)
    return fault(history, `${stayed}: its readiness probe was no longer run`, at);
  if (code === EXIT.probedInVain && timeline.gaps(OUR_PODS, deleted.notBefore).length === 0)
    return fault(history, `${stayed}, though its readiness probe was failing`, at);
  return doubt(history, 'was not seen while it stopped');
}

export const READINESS_WHILE_TERMINATING = caseInvariant({
  id: 'readiness-while-terminating',
  guarantee: 'a terminating pod whose readiness probe fails stops being Ready',
  kind: 'deadline',
  summary: 'a terminating pod became unready with its probe',
  judges: { readiness: judgeTerminating },
});

export const livenessRestarts = (deadline: number): Invariant =>
  caseInvariant({
    id: 'liveness-restarts',
    guarantee: 'a container is restarted when its liveness probe fails, and not while it passes',
    kind: 'deadline',
    summary: 'a failed liveness probe restarted its container',
    judges: {
      liveness(history) {
        const failed = history.when('fail-probe');
        const early = history.life.find(
          ({ at, object }) => restartsOf(object) > (failed && at >= failed.notBefore ? 1 : 0),
        );
        if (early) return fault(history, 'was restarted while its liveness probe passed', early.at);
        return judgeReached(history, {
          holds: hasRestarted,
          since: failed,
          within: deadline,
          missed: 'had not been restarted',
          cause: 'its liveness probe began to fail',
        });
      },
    },
  });
