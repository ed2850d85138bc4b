import type { LabProviderOptions } from '../../lib/lab/lab-providers.ts';
import { k3kCases } from './k3k-bugs.ts';
import { acrossUpgrade, type Case, onLab } from './on-lab.ts';

export const READINESS_RESET = ['pods-stay-ready', 'unready-pods-stay-unready', 'starting-pods-stay-unready'];
export const STALE_UDP_FLOWS = ['udp-stops-with-last-endpoint', 'udp-stops-with-service'];
export const STUCK_UDP_FLOWS = ['udp-flows-move'];
export const FROZEN_JOB_STATUS = ['status-follows-pods', 'resumed-job-runs'];
const REFUSED_EVICTIONS = ['pending-pod-evicted', 'terminating-pod-evicted', 'unready-pod-evicted'];

/** A change that is refused is tried again until the deadline. */
const PATIENCE = { deadline: '2m' };

/** A case, and what docs/track-record.md says of it. */
export interface BugCase {
  scenario: string;
  on: string;
  violates: string[];
  run: Case;
}

interface UpstreamBug {
  /** Related issues that the same cases reproduce, one for each further invariant. */
  also?: number[];
  what: string;
  /** Those that this bug violates. An old version may have other bugs too. */
  invariants: string[];
  cases: BugCase[];
}

/** `guard` is what workload-guard finds beside the two upgrade scenarios. */
function upgrade(from: string, to: string, violates: string[], guard = violates): BugCase {
  const on = `${from} -> ${to}`;
  const run: Case = () =>
    onLab(from, async (run, lab) => {
      const sooner: typeof run = (scenarios, deeds, params) =>
        run(scenarios, deeds, { ...params, [scenarios[0]]: PATIENCE });
      return (await acrossUpgrade(sooner, lab, to, ['workload-upgrade'])).map((result) => ({
        on,
        result,
        violates: result.scenario === 'workload-guard' ? guard : violates,
      }));
    });
  return { scenario: 'workload-upgrade', on, violates, run };
}

type Options = { runs?: number; deeds?: LabProviderOptions; spoils?: string[]; params?: object };

function trial(
  scenario: string,
  on: string,
  violates: string[],
  { runs = 1, deeds, spoils, params = {} }: Options = {},
): BugCase {
  const run: Case = () =>
    onLab(on, async (run) => {
      const results = [];
      while (results.length < runs) results.push(...(await run([scenario], deeds, { [scenario]: params })));
      return results.map((result) => ({ on, result, violates, spoils }));
    });
  return { scenario, on, violates, run };
}

const SIDECAR_STUCK = { violates: ['sidecars-recover'], spoils: ['exit-codes-and-phases'] };
/** Before 1.27, a kubelet may remove a deleted pod without reporting the exit codes by which these are judged. */
const NEED_LAST_STATUS = ['prestop-then-sigterm', 'killed-after-grace-period'];

/** By version, what pod-lifecycle finds there. Some have more than one bug. */
export const POD_BUGS: Record<string, { violates: string[]; spoils?: string[] }> = {
  '1.22.4': { violates: ['readiness-while-terminating', 'deleted-pods-go'], spoils: NEED_LAST_STATUS },
  '1.25.3': { violates: ['deleted-pods-go'], spoils: NEED_LAST_STATUS },
  '1.30.3': {
    violates: ['sidecars-recover', 'deleted-pods-go'],
    spoils: ['exit-codes-and-phases', 'prestop-then-sigterm'],
  },
  '1.31.4': SIDECAR_STUCK,
  '1.32.2': {
    violates: ['sidecars-recover', 'hooked-pod-ready', 'hooked-pod-updatable'],
    spoils: ['exit-codes-and-phases', 'hooked-pod-evicted'],
  },
  '1.32.3': SIDECAR_STUCK,
  '1.33.4': SIDECAR_STUCK,
  '1.34.0': SIDECAR_STUCK,
  '1.34.3': { violates: [] },
};
const podLifecycleOn = (...versions: string[]): BugCase[] =>
  versions.map((on) =>
    trial('pod-lifecycle', on, POD_BUGS[on].violates, { ...POD_BUGS[on], params: { deadline: '45s' } }),
  );

/** Long enough for the kubelet to miss its Lease and make another. */
const KUBELET_OUTLIVES_NODE = { deeds: { kubeletOutlivesMs: 25_000 } };

/** By the number of the issue in kubernetes/kubernetes: where it must be found, and where nothing may be. */
export const UPSTREAM_BUGS: Record<string, UpstreamBug> = {
  134773: {
    what: 'An upgrade restarts every StatefulSet',
    invariants: ['no-unasked-rollout'],
    cases: [upgrade('1.33.4', '1.34.0', ['no-unasked-rollout']), upgrade('1.33.4', '1.34.3', [])],
  },
  100277: {
    what: "Pods' readiness flips when their kubelet restarts",
    invariants: ['pods-stay-ready', 'unready-pods-stay-unready'],
    cases: [trial('kubelet-restart', '1.34.3', READINESS_RESET, { runs: 10 })],
  },
  // The old versions of these two have 100277 too.
  101064: {
    what: 'A restarted container skips its startup probe',
    invariants: ['startup-probe-runs-again'],
    cases: [
      trial('kubelet-restart', '1.21.0', ['startup-probe-runs-again', 'pods-stay-ready']),
      trial('kubelet-restart', '1.21.2', ['pods-stay-ready']),
    ],
  },
  142305: {
    what: 'A pod that is still starting turns Ready when its kubelet restarts',
    invariants: ['starting-pods-stay-unready'],
    cases: [
      trial('kubelet-restart', '1.34.3', READINESS_RESET),
      trial('kubelet-restart', '1.23.5', ['pods-stay-ready']),
    ],
  },
  80389: {
    also: [91141, 103970],
    what: 'Pending, terminating and unready pods cannot be evicted',
    invariants: REFUSED_EVICTIONS,
    cases: [
      trial('unhealthy-pod-eviction', '1.18.8', REFUSED_EVICTIONS, { spoils: ['evicted-pods-gone'] }),
      trial('unhealthy-pod-eviction', '1.34.3', []),
    ],
  },
  139628: {
    also: [141371],
    what: 'UDP flows outlive their pod and their Service',
    invariants: STALE_UDP_FLOWS,
    cases: [trial('service-endpoints', '1.34.3', STALE_UDP_FLOWS), trial('service-endpoints', '1.31.4', [])],
  },
  125467: {
    what: 'A UDP flow stays with a pod that is no longer Ready',
    invariants: STUCK_UDP_FLOWS,
    cases: [trial('service-endpoints', '1.30.3', STUCK_UDP_FLOWS), trial('service-endpoints', '1.31.4', [])],
  },
  109414: {
    what: 'A finished pod stays in the endpoints',
    invariants: ['finished-pod-leaves-endpoints'],
    cases: [
      trial('service-endpoints', '1.22.4', ['finished-pod-leaves-endpoints']),
      trial('service-endpoints', '1.25.3', []),
    ],
  },
  132826: {
    what: 'A sidecar crashes once while starting, and its pod never starts',
    invariants: ['sidecars-recover'],
    cases: podLifecycleOn('1.34.0', '1.34.3'),
  },
  125880: {
    what: 'A pod that is deleted while starting sends its sidecar no SIGTERM',
    invariants: ['deleted-pods-go'],
    cases: podLifecycleOn('1.30.3', '1.31.4'),
  },
  129907: {
    what: 'A pod with a postStart sleep hook stays Pending, and neither it nor its Deployment can be updated',
    invariants: ['hooked-pod-ready', 'hooked-pod-updatable', 'changes-accepted'],
    cases: [
      ...podLifecycleOn('1.32.2', '1.32.3'),
      upgrade('1.31.4', '1.32.2', ['changes-accepted'], []),
      upgrade('1.31.4', '1.32.3', []),
    ],
  },
  110309: {
    what: 'Readiness probes stop while a pod terminates',
    invariants: ['readiness-while-terminating'],
    cases: podLifecycleOn('1.22.4', '1.25.3'),
  },
  100219: {
    what: 'A pod that is deleted while it waits for a volume stays for two minutes',
    invariants: ['deleted-pods-go'],
    cases: podLifecycleOn('1.25.3', '1.34.3'),
  },
  134521: {
    what: "A resumed Job's status is frozen",
    invariants: FROZEN_JOB_STATUS,
    cases: [trial('job-lifecycle', '1.34.0', FROZEN_JOB_STATUS), trial('job-lifecycle', '1.34.3', [])],
  },
  110294: {
    what: 'A Job outlives its activeDeadlineSeconds',
    invariants: ['active-deadline-fails-job'],
    cases: [
      trial('job-lifecycle', '1.22.4', ['active-deadline-fails-job'], { spoils: ['finished-job-stops-pods'] }),
      trial('job-lifecycle', '1.24.3', []),
    ],
  },
  // That version has 110294 too.
  108752: {
    what: "A pod that its Job has disowned keeps the Job's finalizer",
    invariants: ['disowned-pod-released'],
    cases: [
      trial('job-lifecycle', '1.23.5', ['disowned-pod-released', 'active-deadline-fails-job'], {
        spoils: ['finished-job-stops-pods', 'finished-job-releases-pods'],
      }),
      trial('job-lifecycle', '1.25.3', []),
    ],
  },
  109777: {
    what: "A removed node's Lease comes back, if the kubelet outlives its Node",
    invariants: ['lease-stays-gone'],
    cases: [
      trial('node-lease-deletion', '1.25.3', ['lease-stays-gone'], KUBELET_OUTLIVES_NODE),
      trial('node-lease-deletion', '1.34.3', [], KUBELET_OUTLIVES_NODE),
    ],
  },
  'k3k#1021': {
    what: "k3k's agents drop the keys that track a pod, and when restarted delete other nodes' pods",
    invariants: ['tracking-keys-survive', 'host-pods-survive'],
    cases: k3kCases(),
  },
};
