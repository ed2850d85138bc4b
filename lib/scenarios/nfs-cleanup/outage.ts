import { formatDuration, MINUTE, SECOND } from '../../base/duration.ts';
import { Trouble } from '../../base/errors.ts';
import type { Run } from '../../engine/trial/run.ts';
import { attempt, insist } from '../../kit/pods/commands.ts';
import { UNTHROTTLED } from '../../kit/pods/containers.ts';
import { podManifest } from '../../kit/pods/manifests.ts';
import { allGone, podsIn } from '../../kit/pods/steps.ts';
import { PODS, type Pod } from '../../kubernetes/objects/kinds.ts';
import { isHealthy, isTerminating, podState } from '../../kubernetes/objects/pod-state.ts';
import { describePod, targetOf } from '../../kubernetes/objects/target.ts';
import { type Moment, markOf } from '../../timeline/entries.ts';
import { lookAtHost, readTraces } from './host.ts';
import {
  CLIENT_DELETED,
  isClean,
  isDown,
  LINGERING_WATCHED,
  RIG,
  SERVER_RESTARTED,
  SERVER_STOPPED,
  UNRELATED_CREATED,
  UNRELATED_DELETED,
  UNRELATED_POD,
} from './record.ts';
import { podNow } from './rig.ts';
import { readServer, startServer, stopServer } from './server.ts';

const UNRELATED_STARTED = markOf<boolean>('unrelated-pod-started');
const LAST_LOOK = markOf('last-look-in-outage');

const LOOK_EVERY_MS = 2 * SECOND;
const REST_PER_LOOK = 3;
/** Long enough for an active client to be inside a write when it is deleted. */
const SETTLE_MS = 2 * SECOND;
const TRIES_FOR_AN_ANSWER = 3;

/** For a reading that decides a verdict. With no answer the steps still go on, so that the server is restarted. */
async function forTheRecord(read: () => Promise<object>): Promise<void> {
  for (let tries = 0; tries < TRIES_FOR_AN_ANSWER; tries++) if (!('error' in (await read()))) return;
}

const recordServer = (run: Run): Promise<void> => forTheRecord(() => readServer(run, run.recall(RIG).value.server));

/** Looks at the host until it is clean, or the time is up. */
async function watchHost(run: Run, since: Moment, within: number): Promise<void> {
  const look = (): ReturnType<typeof readTraces> => readTraces(run, run.recall(RIG).value);
  async function isCleanNow(): Promise<boolean> {
    const askedAt = run.clock.now();
    if (isClean(await look())) return true;
    // Each look is work for the runtime that is being timed, so a slow node gets longer rests.
    const restUntil = run.clock.now() + REST_PER_LOOK * (run.clock.now() - askedAt);
    await run.hold({ since, within: Math.min(within, restUntil - since.at) });
    return false;
  }
  if (!(await run.poll(isCleanNow, { since, within, every: LOOK_EVERY_MS }))) await forTheRecord(look);
}

export async function beginOutage(run: Run, outage: number): Promise<void> {
  const { server } = run.recall(RIG).value;
  const stopped = await run.perform(SERVER_STOPPED, () =>
    insist(run, 'stop the NFS server', () => stopServer(run, server, outage)),
  );
  const state = await insist(run, 'see whether the NFS server stopped', () => readServer(run, server));
  if (!isDown(state)) {
    throw state.resumed
      ? new Trouble('the NFS server was back before its client could be deleted', { remedy: 'Give a longer outage.' })
      : new Trouble(`the NFS server in ${describePod(server)} did not stop`);
  }
  await run.hold({ since: stopped, within: SETTLE_MS });
}

export function deleteClient(run: Run): Promise<unknown> {
  const { client } = run.recall(RIG).value;
  return run.perform(CLIENT_DELETED, async () => {
    const pod = podNow(run, client);
    // A pod that has ended has lost its mount already. One on its way out may be an earlier try's work.
    if (pod && pod.status?.phase !== 'Running' && !isTerminating(pod)) {
      throw new Trouble(`${describePod(client)} was ${podState(pod)} before it could be deleted`);
    }
    await run.cluster.delete(PODS, client);
  });
}

export async function watchLingering(run: Run, hold: number): Promise<void> {
  await run.perform(LINGERING_WATCHED, () => watchHost(run, run.recall(CLIENT_DELETED), hold));
  await recordServer(run);
}

const unrelated = (run: Run): Pod | undefined => podsIn(run, 'unrelated')[0];
const unrelatedIsReady = (run: Run): boolean => podsIn(run, 'unrelated').some(isHealthy);

export async function startUnrelatedPod(run: Run, within: number): Promise<void> {
  const manifest = podManifest(run, 'unrelated', {
    role: 'unrelated',
    on: [run.recall(RIG).value.node],
    // With a volume, it needs the same part of the kubelet that is busy with the dead mount.
    container: { ...UNTHROTTLED, volumeMounts: [{ name: 'scratch', mountPath: '/tmp' }] },
    spec: { volumes: [{ name: 'scratch', emptyDir: {} }], terminationGracePeriodSeconds: 2 },
  });
  const scheduled = await run.perform(UNRELATED_CREATED, async (since) => {
    await run.create(PODS, manifest);
    await run.until(() => unrelated(run)?.spec?.nodeName !== undefined, { since, within });
    const pod = unrelated(run);
    if (pod?.spec?.nodeName) return run.remember(UNRELATED_POD, () => targetOf(pod));
    const state = pod ? `: it is ${podState(pod)}` : '';
    throw new Trouble(`the unrelated pod was not scheduled in ${formatDuration(within)}${state}`);
  });
  await run.until(() => unrelatedIsReady(run), { since: scheduled, within });
  await recordServer(run);
}

/** One that has not started is kept, to see whether it does once the server is back. */
export async function stopUnrelatedPod(run: Run, within: number): Promise<void> {
  const pod = run.recall(UNRELATED_POD).value;
  const hadStarted = await run.remember(UNRELATED_STARTED, () => unrelatedIsReady(run));
  if (!hadStarted.value) return;
  const since = await run.perform(UNRELATED_DELETED, () => run.cluster.delete(PODS, pod));
  await run.until(() => allGone(run, [pod]), { since, within });
}

export async function endOutage(run: Run): Promise<void> {
  const rig = run.recall(RIG).value;
  await run.remember(LAST_LOOK, async () => {
    await readTraces(run, rig);
    await recordServer(run);
  });
  await run.perform(SERVER_RESTARTED, () => insist(run, 'restart the NFS server', () => startServer(run, rig.server)));
}

export async function awaitCleanHost(run: Run, deadline: number, respond: number): Promise<void> {
  const { client } = run.recall(RIG).value;
  const since = run.recall(SERVER_RESTARTED);
  await watchHost(run, since, deadline);
  await run.until(() => allGone(run, [client]), { since, within: deadline });
  await recordServer(run);
  if (!run.marked(UNRELATED_DELETED)) {
    await run.until(() => unrelatedIsReady(run), { since, within: deadline + respond });
  }
}

/**
 * Brings the server back at once, so that clean-up need not wait for the timer. Clean-up then waits for the client's
 * pod, which stands for its mount. A mount that has outlived its pod would go unreported, so that is looked for here.
 */
export async function restoreServer(run: Run): Promise<void> {
  const rig = run.marked(RIG)?.value;
  if (!rig) return;
  if (!run.marked(SERVER_RESTARTED) && podNow(run, rig.server)) {
    // If this fails, the timer and the pod's own hook are still there, and clean-up reports what stays.
    await attempt(() => startServer(run, rig.server));
  }
  await run.sync();
  if (podNow(run, rig.client) || !podNow(run, rig.inspector)) return;
  let isLeft: boolean | undefined;
  const isRemoved = async (): Promise<boolean> => {
    const traces = await lookAtHost(run, rig);
    if ('mount' in traces) isLeft = traces.mount;
    return isLeft === false;
  };
  if (await run.poll(isRemoved, { within: MINUTE, every: LOOK_EVERY_MS })) return;
  if (!isLeft) return run.note(`${rig.node} could not be checked for an NFS mount that outlived its pod`);
  throw new Trouble(`an NFS mount may remain on ${rig.node}, though its pod is gone`, {
    remedy: `On that node, run umount -f -l on the mount under pods/${rig.client.uid} in the kubelet's folder.`,
  });
}
