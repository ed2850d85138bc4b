import { itemsOf } from '../../base/wording.ts';
import type { Reading } from '../../timeline/entries.ts';
import type { ChosenNode, NetworkCheck, Round } from './record.ts';

/** Up to this many nodes, every pair is tried. */
const ALL_PAIRS_UP_TO = 10;
/** Beyond that, each asks this many neighbours on either side in the ring. */
const NEIGHBOURS = 3;
/** A healthy network loses a packet now and then. One dead backend in five loses twice as many. */
const MOST_FAILURES = 0.1;
/** After a failure, fewer tries than this could all succeed by luck. */
const LEAST_TRIES = 10;

/** Takes one node of each zone in turn, so that neighbours are in different zones. */
export function ringOf<T extends ChosenNode>(nodes: readonly T[]): T[] {
  const seen = new Map<string | undefined, number>();
  const ranked = nodes.map((node) => {
    const rank = seen.get(node.zone) ?? 0;
    seen.set(node.zone, rank + 1);
    return { node, rank };
  });
  return ranked
    .sort((a, b) => a.rank - b.rank || (a.node.zone ?? '').localeCompare(b.node.zone ?? ''))
    .map(({ node }) => node);
}

/** Each of these asks the node in return, so the reverse of a path that fails is always known. */
export function peersOf<T>(ring: readonly T[], index: number): T[] {
  const distance = (other: number): number => Math.min(Math.abs(other - index), ring.length - Math.abs(other - index));
  return ring.filter(
    (_, other) => other !== index && (ring.length <= ALL_PAIRS_UP_TO || distance(other) <= NEIGHBOURS),
  );
}

export interface OutsideTargets {
  /** Separated by commas. */
  names: string;
  urls: string;
}

export function outsideChecks({ names, urls }: OutsideTargets): NetworkCheck[] {
  return [
    ...itemsOf(names).map((target): NetworkCheck => ({ kind: 'name', target })),
    ...itemsOf(urls).map((target): NetworkCheck => ({ kind: 'url', target })),
  ];
}

export type CheckState =
  | { is: 'working'; ms: number }
  | { is: 'failing'; tries: number; failures: number; error: string; lastAsked: number }
  | { is: 'undecided' };

/**
 * A new Service or policy takes a moment to reach each node, so failures count only after the round with the first
 * success. From then on they add up: a check that fails half the time must not pass by one lucky round.
 */
export function stateOf(
  readings: readonly Reading<{ rounds: Round[] } | object>[],
  { kind, target }: NetworkCheck,
): CheckState {
  const rounds = readings.flatMap(({ value, notBefore }) =>
    ('rounds' in value ? value.rounds : [])
      .filter((round) => round.kind === kind && round.target === target)
      .map((round) => ({ ...round, notBefore })),
  );
  const last = rounds.at(-1);
  if (!last) return { is: 'undecided' };
  const first = rounds.findIndex(({ tries, failures }) => failures < tries);
  const isClean = rounds[first]?.failures === 0;
  const counted = first < 0 ? rounds : rounds.slice(isClean ? first : first + 1);
  const sum = (key: 'tries' | 'failures', of: Round[]): number => of.reduce((total, round) => total + round[key], 0);
  if (first >= 0 && counted.length > 0 && sum('failures', counted) <= MOST_FAILURES * sum('tries', counted)) {
    const hasFailed = rounds.some(({ failures }) => failures > 0);
    return hasFailed && sum('tries', counted) < LEAST_TRIES ? { is: 'undecided' } : { is: 'working', ms: last.ms ?? 0 };
  }
  const shown = counted.length > 0 ? counted : [last];
  const error = rounds.findLast((round) => round.error)?.error ?? '';
  return {
    is: 'failing',
    tries: sum('tries', shown),
    failures: sum('failures', shown),
    error,
    lastAsked: last.notBefore,
  };
}
