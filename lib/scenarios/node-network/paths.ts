import { groupBy } from '../../base/group-by.ts';
import { some } from '../../base/wording.ts';
import type { ChosenNode } from './record.ts';

/** From the probe on one node to that on another. */
export interface Path {
  from: ChosenNode;
  to: ChosenNode;
  /** Absent when it works. */
  error?: string | undefined;
}

/** With no node, it is the whole cluster's. */
export interface PathFault {
  node?: string;
  message: string;
}

export interface PathWords {
  /** As in "node-1 cannot reach node-2". */
  verb: string;
  /** As in "node-1 and node-2 cannot reach each other". */
  mutual: string;
}

function clusterFault(paths: Path[], failed: Path[], { verb }: PathWords): string | undefined {
  if (new Set(paths.map(({ from }) => from.name)).size < 3) return undefined;
  if (failed.length === paths.length) return `no node's pods can ${verb} pods on another node`;
  const crossing = ({ from, to }: Path): string => `${from.zone} ${to.zone}`;
  const broken = new Set(failed.map(crossing));
  const between = paths.filter((path) => broken.has(crossing(path)));
  const isZonal =
    between.length === failed.length && failed.every(({ from, to }) => from.zone && to.zone && from.zone !== to.zone);
  // One node at either end would be the simpler explanation.
  const hasSeveral = (end: 'from' | 'to'): boolean =>
    [...groupBy(failed, crossing).values()].every((alike) => new Set(alike.map((path) => path[end].name)).size > 1);
  if (!isZonal || !hasSeveral('from') || !hasSeveral('to')) return undefined;
  return some([
    ...new Set(failed.map(({ from, to }) => `pods in zone ${from.zone} cannot ${verb} pods in zone ${to.zone}`)),
  ]);
}

/** The fewest faults that explain the failed paths: the whole cluster or its zones, then nodes, and last single pairs. */
export function locateFaults(paths: Path[], words: PathWords): PathFault[] {
  const { verb, mutual } = words;
  let left = paths.filter(({ error }) => error !== undefined);
  const quoting = (message: string, among: Path[]): string => `${message} (${among[0]?.error})`;
  const everywhere = left.length > 0 && clusterFault(paths, left, words);
  if (everywhere) return [{ message: quoting(everywhere, left) }];

  const faults: PathFault[] = [];
  const nodes = [...new Set(paths.flatMap(({ from, to }) => [from.name, to.name]))];
  const patterns = [
    { ends: ['from', 'to'], message: `its pods and those of every other node tried cannot ${mutual}` },
    { ends: ['to'], message: `no other node's pods can ${verb} its pods` },
    { ends: ['from'], message: `its pods cannot ${verb} pods on any other node` },
  ] as const;
  for (const { ends, message } of patterns) {
    for (const node of nodes) {
      const touches = (path: Path): boolean => ends.some((end) => path[end].name === node);
      const unexplained = left.filter(touches);
      const isCutOff = paths.filter(touches).every(({ error }) => error !== undefined);
      if (!isCutOff || unexplained.length < 2 * ends.length) continue;
      faults.push({ node, message: quoting(message, unexplained) });
      left = left.filter((path) => !touches(path));
    }
  }

  const reverseOf = (path: Path): Path | undefined =>
    paths.find(({ from, to }) => from.name === path.to.name && to.name === path.from.name);
  for (const path of left) {
    const [from, to, reverse] = [path.from.name, path.to.name, reverseOf(path)];
    const isMutual = reverse !== undefined && left.includes(reverse);
    if (isMutual && from > to) continue;
    const oneWay = `${from} cannot ${verb} ${to}${reverse && reverse.error === undefined ? ', and the reverse works' : ''}`;
    faults.push({ node: from, message: quoting(isMutual ? `${from} and ${to} cannot ${mutual}` : oneWay, [path]) });
  }
  return faults;
}
