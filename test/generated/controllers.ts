import { poolOf } from './manifests.ts';
import {
  appOf,
  countOf,
  hasEnded,
  hasReadyCondition,
  isActive,
  isOwnedBy,
  isReady,
  isTerminating,
  ordinalOf,
  ownedBy,
  podFrom,
  versionOf,
} from './objects.ts';
import { resolve } from './requirements.ts';

// One pass of each of Kubernetes' workload controllers, after pkg/controller. The API leaves out a count of 0.

const orAbsent = (count) => count || undefined;
const hashOf = (template) => `5d${versionOf(template)}c8b7f`;
const podsOf = (cluster, owner) => cluster.list('Pod', appOf(owner)).filter((pod) => isOwnedBy(pod, owner));
const sum = (items, countIn) => items.reduce((total, item) => total + (countIn(item) ?? 0), 0);

function replicaSet(cluster, set) {
  const active = podsOf(cluster, set).filter(isActive);
  const excess = active.length - set.spec.replicas;
  for (let count = excess; count < 0; count++) cluster.create(podFrom(set, cluster.nameAfter(set)));
  if (excess > 0) {
    const worth = (pod) => Number(pod.status.phase === 'Running') + Number(isReady(pod));
    const leastFirst = active.toReversed().sort((a, b) => worth(a) - worth(b));
    for (const pod of leastFirst.slice(0, excess)) cluster.remove(pod);
  }
  const left = excess === 0 ? active : podsOf(cluster, set).filter(isActive);
  const ready = orAbsent(countOf(left, isReady));
  const observedGeneration = set.metadata.generation;
  cluster.setStatus(set, { replicas: left.length, readyReplicas: ready, availableReplicas: ready, observedGeneration });
}

function newReplicaSet(cluster, owner, replicas) {
  const { template, selector } = owner.spec;
  const { name, namespace } = owner.metadata;
  const hash = { 'pod-template-hash': hashOf(template) };
  const labels = { ...template.metadata.labels, ...hash };
  cluster.create({
    apiVersion: 'apps/v1',
    kind: 'ReplicaSet',
    metadata: { name: `${name}-${hashOf(template)}`, namespace, labels, ownerReferences: ownedBy(owner) },
    spec: {
      replicas,
      selector: { matchLabels: { ...selector.matchLabels, ...hash } },
      template: { ...template, metadata: { ...template.metadata, labels } },
    },
  });
}

const availableIn = (set) => set.status.availableReplicas ?? 0;

function rollDeployment(cluster, owner, current, olds) {
  const { replicas, strategy } = owner.spec;
  const resize = (set, to) => cluster.patch(set, { spec: { replicas: to } });
  const resizeCurrent = (to) => (current ? resize(current, to) : newReplicaSet(cluster, owner, to));
  const size = current?.spec.replicas ?? 0;
  if (strategy.type === 'Recreate') {
    for (const set of olds) if (set.spec.replicas > 0) resize(set, 0);
    const isClear = olds.every((set) => podsOf(cluster, set).every(hasEnded));
    if (isClear && (!current || size !== replicas)) resizeCurrent(replicas);
    return;
  }
  const total = size + sum(olds, (set) => set.spec.replicas);
  const room = Math.max(0, replicas + resolve(strategy.rollingUpdate.maxSurge, replicas, Math.ceil) - total);
  const next = Math.min(replicas, size + room);
  if (!current || next !== size) {
    resizeCurrent(next);
    return;
  }
  const minAvailable = Math.max(0, replicas - resolve(strategy.rollingUpdate.maxUnavailable, replicas, Math.floor));
  let unhealthyToGo = total - minAvailable - (size - availableIn(current));
  if (unhealthyToGo <= 0) return;
  let healthyToGo = Math.max(0, availableIn(current) + sum(olds, availableIn) - minAvailable);
  for (const set of olds) {
    const unhealthy = Math.max(0, Math.min(unhealthyToGo, set.spec.replicas - availableIn(set)));
    const healthy = Math.min(healthyToGo, set.spec.replicas - unhealthy);
    unhealthyToGo -= unhealthy;
    healthyToGo -= healthy;
    if (unhealthy + healthy > 0) resize(set, set.spec.replicas - unhealthy - healthy);
  }
}

function deploymentConditions(cluster, { spec, status }, counts) {
  const { maxUnavailable = 0 } = spec.strategy.rollingUpdate ?? {};
  const isAvailable = counts.ready >= spec.replicas - resolve(maxUnavailable, spec.replicas, Math.floor);
  const wasComplete = status.conditions?.[1].reason === 'NewReplicaSetAvailable' && counts.updated === counts.all;
  const isComplete = wasComplete || [counts.all, counts.updated, counts.ready].every((each) => each === spec.replicas);
  const wanted = [
    isAvailable
      ? ['Available', 'True', 'MinimumReplicasAvailable']
      : ['Available', 'False', 'MinimumReplicasUnavailable'],
    spec.paused
      ? ['Progressing', 'Unknown', 'DeploymentPaused']
      : ['Progressing', 'True', isComplete ? 'NewReplicaSetAvailable' : 'ReplicaSetUpdated'],
  ];
  if (wanted.every(([, , reason], index) => status.conditions?.[index].reason === reason)) return status.conditions;
  return wanted.map(([type, value, reason], index) => {
    const old = status.conditions?.[index];
    const lastTransitionTime = old?.status === value ? old.lastTransitionTime : cluster.timestamp();
    if (old?.reason === reason) return old;
    return { type, status: value, reason, lastUpdateTime: cluster.timestamp(), lastTransitionTime };
  });
}

const REVISION = 'deployment.kubernetes.io/revision';

function deployment(cluster, owner, memory) {
  const { template, replicas, paused } = owner.spec;
  const sets = cluster.list('ReplicaSet', appOf(owner));
  const current = sets.find((set) => versionOf(set.spec.template) === versionOf(template));
  const olds = sets.filter((set) => set !== current);
  if (!paused) rollDeployment(cluster, owner, current, olds);
  if (current && memory.current !== current.metadata.uid) {
    memory.current = current.metadata.uid;
    memory.revision = (memory.revision ?? 0) + 1;
    cluster.update(owner, ({ metadata }) => ({
      metadata: { ...metadata, annotations: { ...metadata.annotations, [REVISION]: `${memory.revision}` } },
    }));
  }
  const all = sum(sets, (set) => set.status.replicas);
  const counts = { all, updated: current?.status.replicas ?? 0, ready: sum(sets, availableIn) };
  cluster.setStatus(owner, {
    observedGeneration: owner.metadata.generation,
    replicas: orAbsent(all),
    updatedReplicas: orAbsent(counts.updated),
    readyReplicas: orAbsent(counts.ready),
    availableReplicas: orAbsent(counts.ready),
    unavailableReplicas: orAbsent(Math.max(0, Math.max(all, replicas) - counts.ready)),
    conditions: deploymentConditions(cluster, owner, counts),
  });
}

function stepStatefulSet(cluster, set, pods, memory) {
  const { replicas, template, updateStrategy, podManagementPolicy } = set.spec;
  const isOrdered = podManagementPolicy === 'OrderedReady';
  const partition = updateStrategy.rollingUpdate?.partition ?? 0;
  const podAt = (ordinal) => pods.find((pod) => ordinalOf(pod) === ordinal);
  for (let ordinal = 0; ordinal < replicas; ordinal++) {
    const pod = podAt(ordinal);
    if (!pod) {
      const from = ordinal < partition ? memory.template : template;
      const name = `${set.metadata.name}-${ordinal}`;
      const labels = {
        'controller-revision-hash': `${set.metadata.name}-${hashOf(from)}`,
        'statefulset.kubernetes.io/pod-name': name,
        'apps.kubernetes.io/pod-index': `${ordinal}`,
      };
      cluster.create(podFrom(set, name, from, labels));
    } else if (hasEnded(pod)) cluster.remove(pod);
    if (isOrdered && !(pod && isReady(pod))) return;
  }
  for (const pod of pods.filter((each) => ordinalOf(each) >= replicas).sort((a, b) => ordinalOf(b) - ordinalOf(a))) {
    cluster.remove(pod);
    if (isOrdered) return;
  }
  if (updateStrategy.type === 'OnDelete') return;
  for (let ordinal = replicas - 1; ordinal >= partition; ordinal--) {
    const pod = podAt(ordinal);
    const isOld = pod && versionOf(pod) !== versionOf(template);
    if (isOld) cluster.remove(pod);
    if (!pod || isOld || !isReady(pod)) return;
  }
}

function statefulSet(cluster, set, memory) {
  const { template, replicas, updateStrategy } = set.spec;
  memory.template ??= template;
  stepStatefulSet(cluster, set, podsOf(cluster, set), memory);
  const pods = podsOf(cluster, set);
  const countAt = (from) => countOf(pods, (pod) => !isTerminating(pod) && versionOf(pod) === versionOf(from));
  const ready = countOf(pods, hasReadyCondition);
  const isComplete = [countAt(template), ready, pods.length].every((count) => count === replicas);
  if (isComplete && updateStrategy.type === 'RollingUpdate') memory.template = template;
  cluster.setStatus(set, {
    observedGeneration: set.metadata.generation,
    replicas: pods.length,
    readyReplicas: orAbsent(ready),
    availableReplicas: ready,
    currentReplicas: orAbsent(countAt(memory.template)),
    updatedReplicas: orAbsent(countAt(template)),
    currentRevision: `${set.metadata.name}-${hashOf(memory.template)}`,
    updateRevision: `${set.metadata.name}-${hashOf(template)}`,
  });
}

function rollDaemonSet(cluster, set, places, start) {
  const { maxSurge, maxUnavailable } = set.spec.updateStrategy.rollingUpdate;
  if (maxSurge > 0) {
    let room = maxSurge - countOf(places, ({ old, fresh }) => old && fresh && !isReady(fresh));
    for (const { node, old, fresh } of places) {
      if (old && fresh && isReady(fresh)) cluster.remove(old);
      else if (old && !fresh && (!isReady(old) || room-- > 0)) start(node);
    }
    return;
  }
  const unavailable = countOf(places, ({ old, fresh }) => !((old ?? fresh) && isReady(old ?? fresh)));
  let room = resolve(maxUnavailable, places.length, Math.ceil) - unavailable;
  for (const { old } of places) if (old && (!isReady(old) || room-- > 0)) cluster.remove(old);
}

function daemonSet(cluster, set, memory) {
  const { template, updateStrategy } = set.spec;
  if (memory.version !== versionOf(template)) memory.generation = (memory.generation ?? 0) + 1;
  memory.version = versionOf(template);
  const pool = poolOf(set.metadata);
  const nodes = cluster.all('Node');
  const pods = podsOf(cluster, set);
  const start = (node) => {
    const labels = { 'controller-revision-hash': hashOf(template), 'pod-template-generation': `${memory.generation}` };
    cluster.create(podFrom(set, cluster.nameAfter(set), template, labels), node);
  };
  const places = [];
  // The pods of a node that is gone are left to the pod garbage collector.
  for (const { metadata } of nodes) {
    const here = pods.filter((pod) => cluster.nodeOf(pod) === metadata.name);
    const isWanted = metadata.labels[pool] !== undefined;
    for (const pod of here) if (!isWanted || hasEnded(pod)) cluster.remove(pod);
    if (!isWanted) continue;
    if (here.length === 0) start(metadata.name);
    const find = (isFresh) => here.find((pod) => isActive(pod) && (versionOf(pod) === memory.version) === isFresh);
    places.push({ node: metadata.name, old: find(false), fresh: find(true), here });
  }
  if (updateStrategy.type === 'RollingUpdate') rollDaemonSet(cluster, set, places, start);
  const ready = countOf(places, ({ here }) => here[0] && hasReadyCondition(here[0]));
  cluster.setStatus(set, {
    observedGeneration: set.metadata.generation,
    desiredNumberScheduled: places.length,
    currentNumberScheduled: countOf(places, ({ here }) => here.length > 0),
    updatedNumberScheduled: orAbsent(countOf(places, ({ here }) => here[0] && versionOf(here[0]) === memory.version)),
    numberMisscheduled: 0,
    numberReady: ready,
    numberAvailable: orAbsent(ready),
    numberUnavailable: orAbsent(places.length - ready),
  });
}

function job(cluster, owner, memory) {
  const pods = podsOf(cluster, owner);
  if (memory.isFinished || !pods.every(hasEnded)) return;
  memory.isFinished = pods.length > owner.spec.backoffLimit || pods.some(({ status }) => status.phase === 'Succeeded');
  if (memory.isFinished) cluster.after(owner.spec.ttlSecondsAfterFinished * 1000, () => cluster.remove(owner));
  else cluster.create(podFrom(owner, cluster.nameAfter(owner), undefined, { 'job-name': owner.metadata.name }));
}

export const CONTROLLERS = {
  ReplicaSet: replicaSet,
  ReplicationController: replicaSet,
  Deployment: deployment,
  StatefulSet: statefulSet,
  DaemonSet: daemonSet,
  Job: job,
};
