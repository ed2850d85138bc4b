import type { Matrix, MatrixCell } from '../../engine/judging/result.ts';
import type { Observations } from './observations.ts';
import type { NetworkCheck, NodeProbe } from './record.ts';

const OWN_CHECKS = { DNS: 'dns', Service: 'service', 'API server': 'api' } as const;

/** What each node's probe reached, for the report. */
export function matrixOf({ probers, pairs, verdictOf }: Observations): Matrix {
  const cellOf = (from: NodeProbe, check: NetworkCheck): MatrixCell => {
    const verdict = verdictOf(from, check);
    return verdict.is === 'broken'
      ? verdict.isPartial
        ? 'partly'
        : 'no'
      : verdict.is === 'working'
        ? 'yes'
        : 'unknown';
  };
  const pathOf = (from: NodeProbe, to: NodeProbe): MatrixCell => {
    if (!pairs.some((pair) => pair.from === from && pair.to === to)) return 'untried';
    const [small, large] = [
      cellOf(from, { kind: 'small', target: to.name }),
      cellOf(from, { kind: 'large', target: to.name }),
    ];
    return small !== 'yes' ? small : large === 'no' ? 'partly' : large;
  };
  const nodes = probers.toSorted((a, b) => a.name.localeCompare(b.name, 'en', { numeric: true }));
  return {
    columns: [...Object.keys(OWN_CHECKS), ...nodes.map(({ name }) => name)],
    rows: nodes.map((from) => ({
      name: from.name,
      cells: [
        ...Object.values(OWN_CHECKS).map((kind) => cellOf(from, { kind, target: '' })),
        ...nodes.map((to) => pathOf(from, to)),
      ],
    })),
  };
}
