import type { KubeObject, Manifest } from '../../kubernetes/objects/kinds.ts';
import { createDocument } from '../../store/documents.ts';
import type { Mark, Marked, Moment } from '../../timeline/entries.ts';
import { clearForDisruption } from '../coordination/lock.ts';
import type { Invocation } from './invocation.ts';
import { homeOf } from './retained.ts';
import type { Step } from './step.ts';
import type { StepContext } from './step-context.ts';
import { clusterKey, labelsOf, trialKey } from './trial.ts';
import { waitsOf } from './waiting.ts';

type Marks = Pick<StepContext, 'remember' | 'marked' | 'recall' | 'perform'>;

function marksOf({ checkpoint: { marks }, recorder, save, trial: { clock } }: Invocation): Marks {
  function marked<T>({ name }: Mark<T>): Marked<T> | undefined {
    return marks[name]?.at === undefined ? undefined : (marks[name] as Marked<T>);
  }

  async function complete<T>({ name }: Mark<T>, notBefore: number, value: T): Promise<Marked<T>> {
    const mark = { notBefore, at: clock.now(), value };
    marks[name] = mark;
    recorder.write({ type: 'mark', name, ...mark });
    await save();
    return mark;
  }

  return {
    marked,
    recall(mark) {
      const found = marked(mark);
      if (!found) throw new Error(`"${mark.name}" is recalled before any step marks it`);
      return found;
    },
    async remember(mark, choose) {
      const earlier = marked(mark);
      if (earlier) return earlier;
      const value = await choose();
      return complete(mark, clock.now(), value);
    },
    async perform(mark, deed) {
      const earlier = marked(mark);
      if (earlier) return earlier;
      const { notBefore } = marks[mark.name] ?? { notBefore: clock.now() };
      marks[mark.name] = { notBefore };
      await save();
      await deed({ notBefore, at: notBefore });
      return complete(mark, notBefore, undefined);
    },
  };
}

export function makeContext(
  invocation: Invocation,
  role: Step['role'],
  stepStarted: Moment,
  halt: AbortSignal,
): StepContext {
  const { trial, checkpoint, recorder, cluster } = invocation;
  const { id, store, clock, providers } = trial;
  const { image, pods, nodes, allow, companions, disruptions = [], isScheduled = false } = checkpoint.settings;
  const namespace = homeOf(trial.scenario, id, checkpoint.settings);
  const labels = labelsOf(id);

  const ctx: StepContext = {
    ...{
      id,
      namespace,
      labels,
      image,
      pods,
      nodes,
      observers: companions,
      cluster,
      providers,
      store,
      clock,
      stepStarted,
    },
    ...{ disruptions, isScheduled, role, scenario: trial.scenario },
    ...waitsOf(invocation, stepStarted, halt),
    ...marksOf(invocation),
    allows: (allowance) => allow.includes(allowance),
    server: invocation.server,
    create(resource, manifest) {
      const metadata = { ...manifest.metadata, namespace, labels: { ...manifest.metadata.labels, ...labels } };
      return cluster.create(resource, { ...manifest, metadata } satisfies Manifest<KubeObject>);
    },
    watch: (watch, scope = { namespace }) => recorder.watch(watch, scope),
    objects: recorder.objects,
    sync: recorder.sync,
    async read({ probe }, subject, ask) {
      const notBefore = clock.now();
      const value = await ask();
      recorder.write({ type: 'reading', probe, subject, value, notBefore, at: clock.now() });
      return value;
    },
    async once(intent, options) {
      halt.throwIfAborted();
      await invocation.save();
      const key = `${options?.shared ? clusterKey(id) : trialKey(id)}/intents/${intent}.json`;
      return createDocument(store, key, { by: id, at: clock.now() });
    },
    lock: () => clearForDisruption(ctx, invocation),
    say: (message) => trial.progress({ id, type: 'message', message }),
    note(message) {
      if (!checkpoint.notes.includes(message)) checkpoint.notes.push(message);
    },
  };
  return ctx;
}
