import { OUR_PODS } from '../../lib/engine/judging/pods.ts';
import { verdictOn } from '../../lib/engine/judging/verdict.ts';
import { defaultParams, type Scenario } from '../../lib/engine/trial/scenario.ts';
import type { Entry, Watch } from '../../lib/timeline/entries.ts';
import { timelineOf } from '../../lib/timeline/timeline.ts';

// Builders for timelines of a few lines. A time is an instant in ms, or bounds as [notBefore, at].

type Time = number | [number, number];

const moment = (time: Time) =>
  Array.isArray(time) ? { notBefore: time[0], at: time[1] } : { notBefore: time, at: time };

export function pod(name, { node = 'node-1', ready = true, phase = 'Running', ...more } = {}) {
  const { terminating = false, restarts = 0, readySince = 't0', disruptedBy = undefined, labels = {} } = more as never;
  return {
    kind: 'Pod',
    metadata: {
      name,
      namespace: 'ns',
      uid: `uid-${name}`,
      resourceVersion: '1',
      labels,
      ...(terminating && { deletionTimestamp: 'now' }),
    },
    spec: { nodeName: node, containers: [] },
    status: {
      phase,
      conditions: [
        { type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: readySince },
        ...(disruptedBy ? [{ type: 'DisruptionTarget', status: 'True', reason: disruptedBy }] : []),
      ],
      containerStatuses: [{ name: 'main', containerID: `c${restarts}`, restartCount: restarts }],
    },
  };
}

export const target = (name, node = 'node-1') => ({ name, namespace: 'ns', uid: `uid-${name}`, node });

const change =
  (kind) =>
  (time: Time, object, watch: Watch = OUR_PODS): Entry => ({
    type: 'change',
    change: kind,
    watch: watch.id,
    server: watch.server,
    object,
    ...moment(time),
  });

export const listed = change('listed');
export const added = change('added');
export const modified = change('modified');
export const deleted = change('deleted');

export const synced = (at: number, watches: Watch[] = [OUR_PODS]): Entry => ({
  type: 'synced',
  at,
  watches: watches.map(({ id }) => id),
});
export const gap = (time: Time, watch?: Watch): Entry => ({
  type: 'gap',
  watch: watch?.id,
  server: watch?.server,
  reason: 'test',
  ...moment(time),
});
export const mark = (time: Time, name: string, value?: unknown): Entry => ({
  type: 'mark',
  name,
  value,
  ...moment(time),
});
export const reading = (time: Time, { probe }, subject: string, value: unknown): Entry => ({
  type: 'reading',
  probe,
  subject,
  value,
  ...moment(time),
});

/** Judges entries as the engine would judge a run that finished. */
export function judge(scenario: Scenario, entries: Entry[], { params = {}, stop = undefined, ...snapshots } = {}) {
  const invariants = scenario.invariants({ ...defaultParams(scenario), ...params });
  const outcome = verdictOn(invariants, { timeline: timelineOf(entries), ...snapshots }, stop);
  return { ...outcome, of: (id: string) => outcome.invariants.find((each) => each.id === id) };
}
