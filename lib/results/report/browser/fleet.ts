import type { FleetRow, Grid } from '../fleet/format.ts';
import { STATUS_ORDER, STATUSES } from '../statuses.ts';
import { button, dataIn, el } from './dom.ts';
import { gridTable } from './grid.ts';
import { trendOf } from './trend.ts';

const PER_PAGE = { rows: 40, trends: 6 };

/** Only one page of rows is ever in the document, so the cost does not grow with the fleet. */
function paged(
  size: number,
  noun: string,
  render: (rows: FleetRow[]) => void,
): { bar: HTMLElement; show(rows: FleetRow[]): void } {
  let [all, start]: [FleetRow[], number] = [[], 0];
  const count = el('span', { class: 'range muted', role: 'status' });
  const back = button('Previous', () => turn(start - size), { 'aria-label': `Previous ${noun}` });
  const on = button('Next', () => turn(start + size), { 'aria-label': `Next ${noun}` });
  function turn(to: number): void {
    start = to;
    const rows = all.slice(start, start + size);
    count.textContent =
      all.length === 0
        ? 'Nothing matches.'
        : all.length > size
          ? `${start + 1} to ${start + rows.length} of ${all.length} ${noun}`
          : '';
    back.hidden = on.hidden = all.length <= size;
    back.disabled = start === 0;
    on.disabled = start + size >= all.length;
    render(rows);
  }
  return {
    bar: el('div', { class: 'tools' }, count, back, on),
    show(rows) {
      all = rows;
      turn(0);
    },
  };
}

function mountFleet(root: Element): void {
  const grid = dataIn<Grid>(root);
  const search = el('input', {
    type: 'search',
    placeholder: 'Cluster or scenario',
    'aria-label': 'Filter by cluster or scenario',
  });
  const onlyOpen = el('input', { type: 'checkbox' });
  const spans = [...[14, 30].filter((count) => count < grid.nights.length), grid.nights.length];
  const span = el(
    'select',
    { 'aria-label': 'Nights shown' },
    ...spans.map((count) => el('option', { value: count }, `${count} nights`)),
  );
  span.selectedIndex = Math.min(spans.length - 1, innerWidth < 640 ? 0 : 1);
  const first = (): number => grid.nights.length - Number(span.value);

  const frame = el('div', { class: 'scrolls' });
  const charts = el('div', { class: 'trends' });
  const cells = paged(PER_PAGE.rows, 'rows', (rows) => {
    frame.replaceChildren(gridTable(grid, rows, first()));
    frame.scrollLeft = frame.scrollWidth;
  });
  const trends = paged(PER_PAGE.trends, 'trends', (rows) =>
    charts.replaceChildren(...rows.map((row) => trendOf(grid, row, first()))),
  );
  function refresh(): void {
    const words = search.value.toLowerCase().split(/\s+/);
    const rows = grid.rows.filter(
      ({ cluster, scenario, open }) =>
        (open || !onlyOpen.checked) && words.every((word) => `${cluster} ${scenario}`.toLowerCase().includes(word)),
    );
    cells.show(rows);
    const timed = rows.filter((row) =>
      row.cells.some(([night, , , , ...values]) => night >= first() && values.some((ms) => ms !== null)),
    );
    trends.show(timed.sort((a, b) => Number(b.slower) - Number(a.slower)));
  }

  const legend = STATUS_ORDER.map((status) =>
    el(
      'li',
      {},
      el('i', { class: `cell ${status}`, 'aria-hidden': 'true' }, STATUSES[status].sign),
      STATUSES[status].word,
    ),
  );
  const filters = el(
    'div',
    { class: 'tools filters' },
    search,
    span,
    el('label', {}, onlyOpen, ' Only with open problems'),
  );
  root.append(
    el(
      'section',
      { class: 'card' },
      el('div', { class: 'heading' }, el('h2', {}, 'Night by night'), filters),
      frame,
      cells.bar,
      el('ul', { class: 'legend' }, ...legend, el('li', {}, el('i', { class: 'swatch version' }), 'A version changed')),
    ),
    el('section', { class: 'card' }, el('h2', {}, 'How long the cluster took'), charts, trends.bar),
  );
  filters.addEventListener('input', refresh);
  refresh();
}

const root = document.getElementById('fleet');
if (root) mountFleet(root);
