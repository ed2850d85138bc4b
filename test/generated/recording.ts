import { prune } from '../../lib/kubernetes/objects/prune.ts';
import {
  AT_THE_END,
  GUARD_SCOPE,
  guardedWatches,
  readyCheck,
  STARTED,
} from '../../lib/scenarios/workload-guard/record.ts';
import { namedNamespaces } from './story.ts';

// What the recorder would have written of a simulated cluster's log.

const PROBE_MS = 1000;
const NODES = { id: 'nodes', server: 'host', resource: { kind: 'Node' }, namespace: '' };

function isWatched({ kind, metadata }, watch, story) {
  if (watch.namespace && watch.namespace !== (kind === 'Namespace' ? metadata.name : metadata.namespace)) return false;
  if (kind === 'Pod') return !story.selector || metadata.labels.team === story.prefix;
  return kind !== 'ReplicaSet' || !metadata.labels['pod-template-hash'];
}

function stateAfter(events) {
  const state = new Map();
  for (const { type, object } of events) {
    if (type === 'deleted') state.delete(object.metadata.uid);
    else state.set(object.metadata.uid, object);
  }
  return state;
}

/** One watch's entries: those of its first list, and those that follow in its own order. */
function follow(watch, events, { startedAt, interruption, mostLagMs }, random) {
  const { kind } = watch.resource;
  const isTimed = kind === 'Pod';
  const lagMs = random.between(1, mostLagMs);
  const phase = random.between(0, PROBE_MS - 1);
  const probeBefore = (time) => Math.max(startedAt, time - 1 - ((time - 1 - phase) % PROBE_MS));
  const entryOf = (change, object, notBefore, at) => ({
    type: 'change',
    watch: watch.id,
    server: watch.server,
    change,
    object: prune(kind, object),
    notBefore,
    at,
  });
  const countUpTo = (time) => events.findLastIndex(({ at }) => at <= time) + 1;

  let next = countUpTo(startedAt);
  const listed = [...stateAfter(events.slice(0, next)).values()].map((each) => entryOf('listed', each, 0, startedAt));
  const entries = [];
  let arrivedAt = startedAt;
  const arrivalOf = ({ at }) => Math.max(arrivedAt, at + lagMs + random.between(0, 10));

  function deliverBefore(time) {
    for (; next < events.length; next++) {
      const event = events[next];
      const at = arrivalOf(event);
      if (at >= time) return;
      arrivedAt = at;
      entries.push(entryOf(event.type, event.object, isTimed ? probeBefore(event.at) : at, at));
    }
  }

  if (interruption) {
    const { how, from, to } = interruption;
    deliverBefore(from);
    const heardAt = isTimed ? probeBefore(Math.min(from, events[next]?.at ?? from)) : arrivedAt;
    // After a gap each watch lists again when its own back-off ends.
    arrivedAt = to + random.between(1, how === 'gap' ? 1500 : 20);
    const upTo = countUpTo(arrivedAt);
    if (how === 'stall') {
      for (const { type, object } of events.slice(next, upTo)) entries.push(entryOf(type, object, heardAt, arrivedAt));
    } else {
      const [known, found] = [next, upTo].map((count) => stateAfter(events.slice(0, count)));
      const reason = 'the watch could not be resumed: too old resource version';
      entries.push({ type: 'gap', watch: watch.id, server: watch.server, reason, notBefore: heardAt, at: arrivedAt });
      for (const [uid, object] of known)
        if (!found.has(uid)) entries.push(entryOf('deleted', object, heardAt, arrivedAt));
      for (const [uid, object] of found) {
        if (known.get(uid) !== object) entries.push(entryOf('listed', object, heardAt, arrivedAt));
      }
    }
    next = upTo;
  }
  deliverBefore(Number.POSITIVE_INFINITY);
  return { listed, entries };
}

export function recordingOf(story, cluster, { startedAt, dueAt, overAt }, random) {
  const named = namedNamespaces(story);
  const places = named.length > 0 ? named : [''];
  const reach = { pods: places, owners: places, selector: story.selector };
  const watches = [...guardedWatches(reach), NODES];
  const eventsOf = new Map(watches.map(({ resource }) => [resource.kind, []]));
  for (const event of cluster.log) eventsOf.get(event.object.kind)?.push(event);

  const conditions = { startedAt, interruption: cluster.interruptions[0], mostLagMs: random.pick([20, 20, 200, 990]) };
  const followed = watches.map((watch) => {
    const events = eventsOf.get(watch.resource.kind).filter(({ object }) => isWatched(object, watch, story));
    return follow(watch, events, conditions, random);
  });

  const mark = ({ name }, at, value = undefined) => ({ type: 'mark', name, value, notBefore: at, at });
  const synced = (at) => ({ type: 'synced', at, watches: watches.map(({ id }) => id) });
  const { due, over } = readyCheck(AT_THE_END);
  const middle = [...followed.flatMap(({ entries }) => entries), mark(due, dueAt)].sort((a, b) => a.at - b.at);
  // A list is dated when it is asked for, and is written once the watches have caught up with it.
  const caughtUpAt = Math.max(overAt, middle.at(-1).at) + 1;
  return [
    mark(GUARD_SCOPE, startedAt, reach),
    ...followed.flatMap(({ listed }) => listed),
    synced(startedAt),
    mark(STARTED, startedAt, { serverNow: startedAt + cluster.skewMs }),
    ...middle,
    synced(overAt),
    mark(over, caughtUpAt),
    synced(caughtUpAt),
  ];
}
