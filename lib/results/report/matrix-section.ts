import type { Matrix, MatrixCell } from '../../engine/judging/result.ts';
import { type Content, folded, type Html, html } from './html.ts';

const CELLS: Record<MatrixCell, { sign: string; word: string }> = {
  yes: { sign: '✓', word: 'reached' },
  no: { sign: '✕', word: 'not reached' },
  partly: { sign: '~', word: 'only some tries, or only small answers' },
  unknown: { sign: '?', word: 'unknown' },
  untried: { sign: '·', word: 'not tried' },
};

/** Who reached what. It is open when something was not reached. */
export function matrixSection({ columns, rows }: Matrix): Content {
  const used = new Set(rows.flatMap(({ cells }) => cells));
  const legend = Object.entries(CELLS).flatMap(([cell, { sign, word }]) =>
    used.has(cell as MatrixCell) ? `${sign} ${word}` : [],
  );
  const rowOf = ({ name, cells }: Matrix['rows'][number]): Html =>
    html`<tr><th scope="row">${name}</th>${cells.map(
      (cell, index) =>
        html`<td class="${cell}" title="${name} to ${columns[index]}: ${CELLS[cell].word}">${CELLS[cell].sign}</td>`,
    )}</tr>`;
  const table = html`<div class="scrolls" tabindex="0" role="group" aria-label="What each node reached"><table class="matrix">
    <thead><tr><th scope="col">From</th>${columns.map((name) => html`<th scope="col"><span>${name}</span></th>`)}</tr></thead>
    <tbody>${rows.map(rowOf)}</tbody></table></div><p class="muted small">${legend.join('; ')}</p>`;
  return folded('What each node reached', table, used.has('no') || used.has('partly'));
}
