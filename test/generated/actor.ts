import { IMAGE, MISSING_IMAGE, manifestsOf, namespaceManifest, templateOf } from './manifests.ts';
import { appOf, countOf, isActive, isReady, ordinalOf, restartsOf, versionOf } from './objects.ts';

const EVICTION_RETRY_MS = 200;

/** Does the steps of one workload's script to a cluster, and plays its application, which decides when a pod is ready. */
export function actorFor(story, workload, { cluster, witness, interrupt }) {
  const { kind, name, strategy } = workload;
  const manifests = manifestsOf(story, workload);
  const itself = manifests.at(-1);
  const started = new Set();
  const broken = new Set();
  let wanted = 0;
  let partition = strategy?.rollingUpdate?.partition ?? 0;
  let revision = { version: 1, image: IMAGE };
  let previous;
  let latest = 1;
  let edits = 0;
  /** While a rollout is slow or an outage lasts, no pod gets ready. These wait for that to end. */
  let held: object[] | undefined;

  const pods = () => cluster.list('Pod', name);
  const readyPods = () => pods().filter(isReady);
  const setTemplate = (more = {}) =>
    cluster.patch(itself, { spec: { template: templateOf(story, workload, revision), ...more } });

  function heal(pod) {
    if (held) held.push(pod);
    else cluster.setHealthy(pod, true);
  }

  cluster.onChange((_, pod) => {
    if (pod.kind !== 'Pod' || kind === 'Job' || appOf(pod) !== name || pod.status.phase !== 'Running') return;
    if (started.has(pod.metadata.uid)) return;
    started.add(pod.metadata.uid);
    cluster.after(workload.startMs, () => heal(pod));
  });

  function isSettled() {
    const active = pods().filter(isActive);
    const isHeldBack = (pod) => strategy?.type === 'OnDelete' || (partition > 0 && ordinalOf(pod) < partition);
    const isCurrent = (pod) => isHeldBack(pod) || versionOf(pod) === `${revision.version}`;
    const isWell = (pod) => broken.has(pod.metadata.uid) || (isReady(pod) && isCurrent(pod));
    return active.length === wanted && active.every(isWell);
  }

  function* hurt(pod, cause, isForGood) {
    witness.expectLossOf(pod);
    if (cause === 'deletion') yield cluster.remove(pod);
    // As kubectl drain does, since a budget's status lags behind its pods.
    else if (cause === 'eviction') while (!(yield cluster.evict(pod))) yield EVICTION_RETRY_MS;
    else if (cause === 'crash') yield cluster.crash(pod, isForGood);
    else if (cause === 'unready') yield cluster.setHealthy(pod, false);
    else yield cluster.hurtNodeOf(pod, cause);
  }

  function* release() {
    const waiting = held ?? [];
    held = undefined;
    for (const pod of waiting) yield cluster.setHealthy(pod, true);
  }

  const steps = {
    *pause({ ms }) {
      yield ms;
    },
    *settle() {
      yield isSettled;
      witness.settled(name);
    },
    *create() {
      wanted = workload.replicas;
      if (workload.bringsNamespace) yield cluster.create(namespaceManifest({ name: workload.namespace }));
      if (kind === 'DaemonSet') yield cluster.setNodes(workload, wanted);
      for (const manifest of manifests) yield cluster.create(manifest);
    },
    *delete({ propagation }) {
      wanted = 0;
      yield cluster.remove(itself, propagation);
      for (const manifest of manifests.slice(0, -1)) yield cluster.remove(manifest);
    },
    *scale({ to, removesNodes }) {
      wanted = to;
      if (removesNodes) for (const pod of pods()) witness.expectLossOf(pod);
      if (kind === 'DaemonSet') yield cluster.setNodes(workload, to, removesNodes);
      else yield cluster.patch(itself, { spec: { replicas: to } });
    },
    *rollout(step) {
      const { pace, how, isAbrupt } = step;
      if (step.as) witness.begin(workload, step);
      if (pace === 'slow') held = [];
      if (pace === 'paused') yield cluster.patch(itself, { spec: { paused: true } });
      previous = revision;
      latest++;
      const image = how === 'image' ? IMAGE.replace(/\d+$/, `${latest}`) : revision.image;
      revision = { version: latest, image: pace === 'stuck' ? MISSING_IMAGE : image };
      yield setTemplate(isAbrupt && { isAbrupt });
      if (pace === 'slow' || pace === 'stuck') yield () => pods().some((pod) => versionOf(pod) === `${latest}`);
    },
    release,
    *resume() {
      yield cluster.patch(itself, { spec: { paused: null } });
    },
    *undo() {
      revision = previous;
      yield setTemplate();
      if (kind !== 'StatefulSet') return;
      // A StatefulSet waits for ever for a pod that cannot start, so its manual says to delete that pod.
      yield 500;
      for (const pod of pods()) if (pod.spec.containers[0].image === MISSING_IMAGE) yield cluster.remove(pod);
    },
    *partition({ to }) {
      partition = to;
      yield cluster.patch(itself, { spec: { updateStrategy: { rollingUpdate: { partition } } } });
    },
    *edit({ what }) {
      const metadata = { [what === 'annotation' ? 'annotations' : 'labels']: { 'example.com/edit': `${++edits}` } };
      yield cluster.patch(what === "a pod's label" ? (pods().find(isActive) ?? itself) : itself, { metadata });
    },
    *restart() {
      const [pod] = readyPods();
      yield* hurt(pod, 'crash', false);
      yield () => pods().some((each) => restartsOf(each) > 0);
      heal(pod);
    },
    *break({ pods: count, cause }) {
      // The last ones, since a StatefulSet replaces no pod above one that is unready.
      const victims = readyPods()
        .sort((a, b) => a.metadata.name.localeCompare(b.metadata.name))
        .slice(-count);
      for (const pod of victims) {
        broken.add(pod.metadata.uid);
        yield* hurt(pod, cause, true);
      }
      const isFailing = (pod) => !isReady(pod) && (cause !== 'crash' || restartsOf(pod) > 0);
      yield () => countOf(pods(), isFailing) >= count;
    },
    *lose(step) {
      const { cause, leaves, ms, first, meanwhile } = step;
      const isForGood = !Number.isFinite(ms);
      const victims = readyPods().slice(leaves);
      witness.begin(workload, step);
      held ??= [];
      held.push(...victims);
      cluster.obstruct(name, step.replacements);
      if (first) {
        yield* hurt(victims[0], 'unready');
        yield 1000;
        yield* steps.edit(first);
        yield 1000;
      }
      for (const pod of victims) yield* hurt(pod, cause, isForGood);
      yield () => countOf(pods(), isReady) <= leaves;
      if (meanwhile) yield* steps.scale(meanwhile);
      if (isForGood) return;
      yield ms;
      cluster.obstruct(name, undefined);
      yield* release();
    },
    stall: interrupt,
    gap: interrupt,
  };

  return {
    workload,
    *perform(script) {
      for (const step of script) yield* steps[step.do](step);
    },
    /** Whether it has the ready pods that it should have by now. */
    isWhole: () => kind === 'Job' || countOf(pods(), isReady) >= wanted - broken.size,
  };
}
