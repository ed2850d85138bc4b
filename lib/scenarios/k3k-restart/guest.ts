import { formatDuration, SECOND } from '../../base/duration.ts';
import { messageOf, Trouble } from '../../base/errors.ts';
import { together } from '../../base/together.ts';
import { some } from '../../base/wording.ts';
import { removeNamespace } from '../../engine/clean-up/undo.ts';
import { claimLock } from '../../engine/coordination/leases.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { NAMESPACES, PODS, SECRETS } from '../../kubernetes/objects/kinds.ts';
import { MANAGED_BY, NAMESPACE_PREFIX, POD_SECURITY_LABEL, selectorOf } from '../../kubernetes/objects/ownership.ts';
import { isTerminating } from '../../kubernetes/objects/pod-state.ts';
import { describePod, qualifiedName, type Target, targetOf } from '../../kubernetes/objects/target.ts';
import { markOf } from '../../timeline/entries.ts';
import { placeOf, type Site } from './cluster.ts';
import { HOST_PODS, VIRTUAL, VIRTUAL_PODS } from './record.ts';

/**
 * On all that a run makes in a virtual cluster, and so on the host pods too; its value is the run's namespace. What
 * Seatrial makes when it is run against the virtual cluster itself does not carry it.
 */
export const GUEST_LABEL = 'seatrial.dev/guest';

/** Stored before the first write to the virtual cluster. */
const ENTERED = markOf<boolean>('entered-virtual-cluster');
const SWEPT = markOf('sweep-virtual-cluster');

export const guestLabels = (ctx: StepContext): Record<string, string> => ({
  ...ctx.labels,
  [GUEST_LABEL]: ctx.namespace,
});

/** The host's priority classes do not exist in a virtual cluster, and its pull secrets go only into one of our own. */
export function asGuest(ctx: StepContext, site: Site): Pick<StepContext, 'labels' | 'image' | 'pods'> {
  const pullSecrets = site.cluster ? undefined : ctx.pods?.pullSecrets;
  return {
    labels: guestLabels(ctx),
    image: ctx.image,
    pods: { ...ctx.pods, priorityClassName: undefined, pullSecrets },
  };
}

async function copyPullSecret(ctx: StepContext, name: string): Promise<void> {
  const place = { namespace: ctx.namespace, name };
  const secret = await ctx.cluster.get(SECRETS, place);
  if (!secret) throw new Trouble(`the pull secret ${qualifiedName(place)} is gone`);
  const { type, data } = secret;
  await (await ctx.server(VIRTUAL)).create(SECRETS, { metadata: { ...place, labels: guestLabels(ctx) }, type, data });
}

const selectorFor = (namespace: string): string => selectorOf({ ...MANAGED_BY, [GUEST_LABEL]: namespace });

/** Returns those that it found. */
async function deleteHostPods(ctx: StepContext, site: Site, namespace: string): Promise<Target[]> {
  const scope = { namespace: placeOf(ctx, site).namespace, labelSelector: selectorFor(namespace) };
  const { items } = await ctx.cluster.list(PODS, scope);
  await together(items.filter((pod) => !isTerminating(pod)).map((pod) => ctx.cluster.delete(PODS, targetOf(pod))));
  return items.map(targetOf);
}

/** Removes a run's namespace from the virtual cluster, then any host pod of it that an agent has left. */
async function removeGuest(ctx: StepContext, site: Site, namespace: string, within: number): Promise<void> {
  try {
    await removeNamespace({ cluster: await ctx.server(VIRTUAL), clock: ctx.clock, namespace, timeoutMs: within });
  } catch (error) {
    if (!(error instanceof Trouble)) throw error;
    // Broken agents keep the namespace from going. Its pods need not go on running for that.
    await deleteHostPods(ctx, site, namespace).catch(() => undefined);
    throw new Trouble(`namespace ${namespace} may remain in the k3k cluster ${site.cluster}: ${messageOf(error)}`, {
      remedy: 'The next run on that cluster removes it.',
    });
  }
  let left: Target[] = [];
  const allGone = async (): Promise<boolean> => {
    left = await deleteHostPods(ctx, site, namespace);
    return left.length === 0;
  };
  // The clock is the step's, of which the namespace may have used as much again.
  if (await ctx.poll(allGone, { within: 2 * within, every: SECOND })) return;
  throw new Trouble(`host ${some(left.map(describePod))} did not go in ${formatDuration(2 * within)}`);
}

/** A live run with such a namespace would hold the host's disruption lock. So while we hold it, the others are dead. */
async function removeDeadGuests(ctx: StepContext, site: Site, within: number): Promise<void> {
  const labelSelector = `${selectorOf(MANAGED_BY)},${GUEST_LABEL},${GUEST_LABEL}!=${ctx.namespace}`;
  const found = await together([
    (await ctx.server(VIRTUAL))
      .list(NAMESPACES, { labelSelector })
      .then(({ items }) => items.map(({ metadata }) => metadata.name)),
    ctx.cluster
      .list(PODS, { namespace: placeOf(ctx, site).namespace, labelSelector })
      .then(({ items }) => items.map(({ metadata }) => metadata.labels?.[GUEST_LABEL] ?? '')),
  ]);
  if ((await claimLock(ctx.cluster, ctx.namespace)) !== ctx.namespace) return;
  const dead = [...new Set(found.flat())].filter((name) => name.startsWith(NAMESPACE_PREFIX));
  await together(
    dead.map(async (namespace) => {
      try {
        await removeGuest(ctx, site, namespace, within);
        ctx.note(`Removed ${namespace}, which an earlier run had left in the k3k cluster ${site.cluster}`);
      } catch (error) {
        if (!(error instanceof Trouble)) throw error;
        ctx.note(`Left by an earlier run: ${error.message}`);
      }
    }),
  );
}

/** Gives the run a namespace of the same name in the virtual cluster, and records its pods on both sides. */
export async function enterCluster(ctx: StepContext, site: Site, cleanup: number): Promise<void> {
  if (site.cluster) await ctx.perform(SWEPT, () => removeDeadGuests(ctx, site, cleanup));
  await ctx.remember(ENTERED, () => true);
  const labels = { ...guestLabels(ctx), [POD_SECURITY_LABEL]: 'restricted' };
  await (await ctx.server(VIRTUAL)).create(NAMESPACES, { metadata: { name: ctx.namespace, labels } });
  await together([
    ...(asGuest(ctx, site).pods?.pullSecrets ?? []).map((name) => copyPullSecret(ctx, name)),
    ctx.watch(VIRTUAL_PODS),
    ctx.watch(HOST_PODS, { namespace: placeOf(ctx, site).namespace, labelSelector: selectorFor(ctx.namespace) }),
  ]);
}

export async function leaveCluster(ctx: StepContext, site: Site, within: number): Promise<void> {
  if (ctx.marked(ENTERED)) await removeGuest(ctx, site, ctx.namespace, within);
}
