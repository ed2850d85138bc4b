import { formatDuration } from '../../base/duration.ts';
import { plural } from '../../base/wording.ts';
import { judgeDeadline } from '../../engine/judging/deadline.ts';
import {
  allOf,
  held,
  type Invariant,
  type Judgement,
  NOT_REACHED,
  slowest,
  unknown,
} from '../../engine/judging/invariant.ts';
import { departureOf, judgePodSurvives } from '../../engine/judging/pods.ts';
import type { Pod } from '../../kubernetes/objects/kinds.ts';
import { cannotPull, podState } from '../../kubernetes/objects/pod-state.ts';
import { describePod, type Target, targetOf } from '../../kubernetes/objects/target.ts';
import type { Moment, Watch } from '../../timeline/entries.ts';
import type { Timeline } from '../../timeline/timeline.ts';
import {
  type Agents,
  allBack,
  HOST_PODS,
  isBack,
  K3K_PODS,
  OLD_AGENTS,
  RESTART,
  SERVERS,
  successorOf,
  TWINS,
  type Twins,
  VIRTUAL_PODS,
} from './record.ts';

const CAUSE = "the agents' restart";

/** A server that restarts may lose its data, and cuts the agents off. What follows says nothing about the agents. */
export function unlessServerRestarted(invariant: Invariant): Invariant {
  return {
    ...invariant,
    judge(recording) {
      const judgement = invariant.judge(recording);
      const servers = recording.timeline.marked(SERVERS);
      if (judgement.verdict !== 'violated' || !servers) return judgement;
      const survival = { watch: K3K_PODS, since: servers.at, cause: '' };
      const lost = servers.value.find(
        (pod) => judgePodSurvives(recording.timeline, pod, survival).verdict === 'violated',
      );
      if (!lost) return judgement;
      const what = judgement.findings[0]?.message;
      return unknown(`k3k's server ${describePod(lost)} stopped during the run, which may explain that ${what}`);
    },
  };
}

function afterRestart(timeline: Timeline, judge: (agents: Agents, restart: Moment) => Judgement): Judgement {
  const [agents, restart] = [timeline.marked(OLD_AGENTS), timeline.marked(RESTART)];
  return agents && restart ? judge(agents.value, restart) : NOT_REACHED;
}

function wasStopped(timeline: Timeline, old: Target, restart: Moment): boolean {
  return (departureOf(timeline, old, K3K_PODS)?.at ?? -1) >= restart.notBefore;
}

function judgeAgentBack(timeline: Timeline, agents: Agents, old: Target, since: Moment, within: number): Judgement {
  const sighting = timeline.when([K3K_PODS], (world) => isBack(world, agents, old), since.notBefore);
  const successor = successorOf(timeline.worldAt(), agents, old);
  if (!wasStopped(timeline, old, since) || !(sighting.reached || successor)) {
    return unknown(`agent ${describePod(old)} was not replaced, so the restart did not happen`);
  }
  const state = successor && podState(successor);
  if (!sighting.reached && successor && cannotPull(successor)) {
    return unknown(`the new agent on ${old.node} is ${state}`, "Check that the node can pull k3k's agent image.");
  }
  return judgeDeadline(sighting, {
    since,
    within,
    happened: `the new agent on ${old.node} was Ready`,
    missed: (after) =>
      `the new agent on ${old.node} was not Ready ${after} after ${CAUSE} (last seen ${state ?? 'deleted'}); the deadline is ${formatDuration(within)}`,
    where: { pod: successor ? targetOf(successor) : old, watch: K3K_PODS },
  });
}

export function agentsReturn(within: number): Invariant {
  return unlessServerRestarted({
    id: 'agents-return',
    guarantee: 'every deleted agent is replaced by a Ready one within the deadline',
    kind: 'deadline',
    judge: ({ timeline }) =>
      afterRestart(timeline, (agents, restart) =>
        allOf(
          agents.pods.map((old) => judgeAgentBack(timeline, agents, old, restart, within)),
          (parts) => {
            const tookMs = slowest(parts);
            const images = agents.pods.map(
              (old) => successorOf(timeline.worldAt(), agents, old)?.spec?.containers[0]?.image,
            );
            return held(`${plural(parts.length, 'agent')} replaced and Ready in ${formatDuration(tookMs)}`, {
              tookMs,
              evidence: [...new Set(images)].flatMap((image) => (image ? [`the agents run ${image}`] : [])),
            });
          },
        ),
      ),
  });
}

const WATCHES: Record<keyof Twins, Watch<Pod>> = { host: HOST_PODS, virtual: VIRTUAL_PODS };

function judgeTwinSurvives(timeline: Timeline, twins: Twins, side: keyof Twins, since: number): Judgement {
  // A virtual pod is rightly marked not Ready while its agent is away for long. A host pod has no such excuse.
  const survival = { watch: WATCHES[side], since, cause: CAUSE, ready: side === 'host' };
  const judgement = judgePodSurvives(timeline, twins[side], survival);
  if (judgement.verdict !== 'violated') return judgement;
  // k3k deletes the virtual pod with its host pod, so whatever took that one from outside explains both.
  const where = { pod: twins.host, watch: HOST_PODS };
  return {
    ...judgement,
    findings: judgement.findings.map(({ message, at }) => ({ message: `${side} ${message}`, at, ...where })),
  };
}

/** An agent looks for pods to delete some time after it is Ready, so quiet counts only once the hold is over. */
function judgeHoldSeen(timeline: Timeline, agents: Agents, restart: Moment, watch: Watch, hold: number): Judgement {
  const { reached } = timeline.when([K3K_PODS], (world) => allBack(world, agents), restart.notBefore);
  if (!reached || !agents.pods.every((old) => wasStopped(timeline, old, restart))) {
    return unknown('not every agent was replaced and Ready, so the hold proves nothing');
  }
  if ((timeline.syncedAt(watch) ?? 0) >= reached.at + hold) return held('');
  return unknown(`the pods were not seen for ${formatDuration(hold)} after the agents were Ready`);
}

export function podsSurviveOn(side: keyof Twins, hold: number): Invariant {
  const harms = `is deleted, replaced or restarted, or ${side === 'host' ? 'stops being Ready' : 'leaves Running'}`;
  return unlessServerRestarted({
    id: `${side}-pods-survive`,
    guarantee: `from the restart to the end of the hold, no ${side} pod ${harms}`,
    kind: 'safety',
    judge: ({ timeline }) =>
      afterRestart(timeline, (agents, restart) => {
        const twins = timeline.marked(TWINS)?.value ?? [];
        if (twins.length === 0) return NOT_REACHED;
        if (!agents.pods.some((old) => wasStopped(timeline, old, restart))) {
          return unknown('no agent was stopped, so the restart did not happen');
        }
        const parts = twins.map((each) => judgeTwinSurvives(timeline, each, side, restart.notBefore));
        return allOf([...parts, judgeHoldSeen(timeline, agents, restart, WATCHES[side], hold)], () =>
          held(
            `${plural(twins.length, `${side} pod`)} kept running until ${formatDuration(hold)} after the agents were Ready`,
          ),
        );
      }),
  });
}
