import { duration } from '../../engine/trial/params.ts';
import type { Run } from '../../engine/trial/run.ts';
import { arrange, disrupt, observe, scenario } from '../../engine/trial/scenario.ts';
import {
  hasNewcomerStarted,
  hasReadiness,
  kubeletReturns,
  newPodStarts,
  podsKeepContainers,
  podsStayReady,
  readinessSettles,
  unprobedPodsStayReady,
  unreadyPodsStayUnready,
} from '../../kit/kubelet/invariants.ts';
import {
  KUBELET_BACK,
  NEWCOMER,
  NEWCOMER_CREATED,
  READY_PODS,
  RESTART_HELD,
  RESTARTED_NODE,
  UNPROBED,
  UNREADY_PODS,
} from '../../kit/kubelet/record.ts';
import {
  ageContainers,
  awaitKubelet,
  chooseKubelet,
  needsWayToRestart,
  prepareSignal,
  previewRestart,
  RESTART_PERMISSIONS,
  restartKubelet,
  restartPodSecurity,
} from '../../kit/kubelet/restart.ts';
import { awaitPods, createPods, NEVER_READY, podsIn, RUNNING_UNREADY, startup } from '../../kit/pods/steps.ts';
import { markOf } from '../../timeline/entries.ts';

/** A restarted kubelet races its probes against its first report of each pod, so one pod of a kind could miss a fault. */
const EACH = 2;
/** Those with probes, the one without, the signaller and the new one. */
const ROOM = 2 * EACH + 3;

/** It takes a second, so that a kubelet which forgot its last result reports that. A busy node cannot fail it. */
const SLOW_PROBE = {
  readinessProbe: { exec: { command: ['sleep', '1'] }, periodSeconds: 2, timeoutSeconds: 30, failureThreshold: 30 },
};

const NEWCOMER_AWAITED = markOf<boolean>('new-pod-awaited');

const onItsNode = (run: Run): string[] => [run.recall(RESTARTED_NODE).value.name];

export const kubeletRestart = scenario({
  name: 'kubelet-restart',
  summary: 'When a kubelet restarts, its pods keep their containers and their readiness, and new pods start.',
  params: {
    timeout: duration('5m', 'How long the hook or the signal may take. Longer is inconclusive.'),
    deadline: duration('2m', 'How soon the kubelet must be back, a new pod be Ready, and readiness be as it was.'),
    hold: duration('20s', 'How long the pods are watched once the new pod has started.'),
    startup,
  },
  needs: { allow: ['restart'], optional: ['privileged'], permissions: RESTART_PERMISSIONS, cluster: needsWayToRestart },
  podSecurity: restartPodSecurity,
  preview: (run) => previewRestart(run, ROOM),
  steps: ({ timeout, deadline, hold, startup }) => [
    arrange('Start ready and unready pods on one node', async (run) => {
      await chooseKubelet(run, ROOM);
      const on = onItsNode(run);
      await createPods(run, EACH, { role: 'probed', on, container: SLOW_PROBE });
      await createPods(run, EACH, { role: 'unready', on, container: NEVER_READY });
      await createPods(run, 1, { role: UNPROBED, on });
      await run.remember(READY_PODS, () =>
        awaitPods(run, { pods: () => podsIn(run, 'probed', UNPROBED), count: EACH + 1, within: startup }),
      );
      await run.remember(UNREADY_PODS, () =>
        awaitPods(run, { pods: () => podsIn(run, 'unready'), count: EACH, within: startup, state: RUNNING_UNREADY }),
      );
      await ageContainers(run);
    }),
    arrange('Without a hook, find its kubelet from a privileged pod', (run) => prepareSignal(run, startup)),
    disrupt('Restart the kubelet', (run) => restartKubelet(run, timeout), { allowance: 'restart' }),
    observe('Wait for it to start again', (run) => awaitKubelet(run, deadline)),
    observe('Start a new pod there', async (run) => {
      if (!run.recall(KUBELET_BACK).value) return;
      const since = await run.perform(NEWCOMER_CREATED, () =>
        createPods(run, 1, { role: NEWCOMER, on: onItsNode(run) }),
      );
      await run.remember(NEWCOMER_AWAITED, () => run.until(() => hasNewcomerStarted(run), { since, within: deadline }));
    }),
    observe('Watch the old pods', async (run) => {
      if (!run.recall(KUBELET_BACK).value) return;
      await run.hold({ since: run.recall(NEWCOMER_AWAITED), within: hold });
      const since = await run.remember(RESTART_HELD, () => run.sync());
      const isSettled = (): boolean =>
        run.recall(READY_PODS).value.every((pod) => hasReadiness(run, pod, true)) &&
        run.recall(UNREADY_PODS).value.every((pod) => hasReadiness(run, pod, false));
      await run.until(isSettled, { since, within: deadline });
    }),
  ],
  invariants: ({ deadline }) => [
    kubeletReturns(deadline),
    podsKeepContainers,
    podsStayReady,
    unprobedPodsStayReady,
    unreadyPodsStayUnready,
    readinessSettles(deadline),
    newPodStarts(deadline),
  ],
});
