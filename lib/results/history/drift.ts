import { isDeepStrictEqual } from 'node:util';
import type { Fingerprint } from '../../kubernetes/client/fingerprint-format.ts';

type Pools = NonNullable<Fingerprint['nodePools']>;

const POOL_PARTS = { kubelet: 'kubelet', runtime: 'runtime', osImage: 'OS image', kernel: 'kernel' } as const;

const listed = (values: string[]): string => values.toSorted().join(', ') || 'none';
const without = (values: string[], others: string[]): string[] => values.filter((value) => !others.includes(value));

function moved(label: string, before: string[], after: string[]): string[] {
  return listed(before) === listed(after) ? [] : [`${label} ${listed(before)} -> ${listed(after)}`];
}

function addedAndRemoved(label: string, before: string[], after: string[]): string[] {
  return [
    ...without(after, before).map((name) => `${label} ${name} added`),
    ...without(before, after).map((name) => `${label} ${name} removed`),
  ];
}

function inBoth<T>(before: Record<string, T>, after: Record<string, T>): [string, T, T][] {
  return Object.entries(before).flatMap(([name, was]) =>
    Object.hasOwn(after, name) ? [[name, was, after[name] as T]] : [],
  );
}

function poolChanges(before: Pools, after: Pools): string[] {
  const kept = inBoth(before, after);
  const churn = addedAndRemoved('node pool', Object.keys(before), Object.keys(after));
  const parts = (Object.keys(POOL_PARTS) as (keyof typeof POOL_PARTS)[]).flatMap((part) => {
    const everywhere = (pools: Pools): string[] => [...new Set(Object.values(pools).flatMap((pool) => pool[part]))];
    const overall = moved(POOL_PARTS[part], everywhere(before), everywhere(after));
    const byPool = kept.flatMap(([name, was, is]) =>
      moved(POOL_PARTS[part], was[part], is[part]).map((line) => ({ name, line })),
    );
    const alike = byPool.length === kept.length && byPool.every(({ line }) => line === overall[0]);
    if (alike) return overall;
    // An upgrade often replaces a pool with one of another name, which only the overall line shows.
    return [...(churn.length > 0 ? overall : []), ...byPool.map(({ name, line }) => `${line} in pool ${name}`)];
  });
  return [...parts, ...churn];
}

/** One line for each difference. A part that either side could not read is not compared. */
export function fingerprintChanges(before: Fingerprint, after: Fingerprint): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  const lines = [
    ...moved('server', [before.server.version], [after.server.version]),
    ...moved('platform', [before.server.platform], [after.server.platform]),
  ];
  if (before.nodePools && after.nodePools) lines.push(...poolChanges(before.nodePools, after.nodePools));
  if (before.addons && after.addons) {
    for (const [name, was, is] of inBoth(before.addons, after.addons)) {
      lines.push(...moved(`add-on ${name}`, without(was, is), without(is, was)));
    }
    lines.push(...addedAndRemoved('add-on', Object.keys(before.addons), Object.keys(after.addons)));
  }
  if (before.webhooks && after.webhooks) lines.push(...addedAndRemoved('webhook', before.webhooks, after.webhooks));
  return lines;
}
