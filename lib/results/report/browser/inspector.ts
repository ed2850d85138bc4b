import { formatDuration } from '../../../base/duration.ts';
import type { Picture } from '../picture/format.ts';
import { button, el } from './dom.ts';
import { type Happening, happeningsOf, harmsOf, laneTitle, offset } from './view.ts';

const MOST_ROWS = 300;

export function lasted({ at, until, count, tone }: Happening): string {
  if (count !== undefined) return count > 1 ? `${count} times in ${formatDuration(until - at)}` : '';
  return tone === 'gone' ? '' : formatDuration(until - at);
}

/** The steps, gaps and violations, and the bad states of every lane. */
export function runHappenings(picture: Picture): Happening[] {
  const { steps, gaps, violations } = picture;
  const period = (from: number, to: number, text: string): Happening => ({
    notBefore: from,
    at: from,
    until: to,
    text,
    tone: 'plain',
  });
  return [
    ...steps.map(({ from, to, text, disrupts }) => period(from, to, disrupts ? `Disruption: ${text}` : text)),
    ...gaps.map(({ from, to, text, watch }) => period(from, to, `Gap in ${watch ?? 'answers and readings'}: ${text}`)),
    ...harmsOf(picture),
    ...violations.flatMap(({ at, invariant, text }): Happening[] =>
      at === undefined ? [] : [{ ...period(at, at, `Violation of ${invariant}: ${text}`), tone: 'bad', count: 1 }],
    ),
  ].sort((a, b) => a.at - b.at);
}

/** What the picture shows of one lane, or of the run, in words. Each time is a button that zooms to it. */
export function inspection(picture: Picture, index: number | undefined, goTo: (to: Happening) => void): Node[] {
  const lane = picture.lanes[index ?? -1];
  const all = lane ? happeningsOf(picture, lane) : runHappenings(picture);
  const rows = all.slice(0, MOST_ROWS).map((each) => {
    const doubt = each.at - each.notBefore;
    return el(
      'tr',
      { class: each.tone },
      el(
        'td',
        {},
        button(offset(each.at), () => goTo(each), { class: 'link' }),
      ),
      el('td', { class: 'muted utc' }, new Date(picture.zero + each.at).toISOString().slice(11, 23)),
      el(
        'td',
        { class: 'what' },
        each.text,
        doubt > 0 && el('span', { class: 'muted' }, ` (or up to ${formatDuration(doubt)} earlier)`),
      ),
      el('td', { class: 'nowrap' }, lasted(each)),
    );
  });
  const headings = ['When', 'UTC', 'What', 'Lasted'].map((text) =>
    el('th', { scope: 'col', class: text === 'UTC' ? 'utc' : undefined }, text),
  );
  const notes = [
    lane && lane.watch === undefined && lane.kind === 'Node' && 'This scenario does not watch the node itself.',
    rows.length < all.length && `${all.length - rows.length} more are in the picture, where n and p go through them.`,
  ];
  return [
    el('summary', {}, lane ? laneTitle(lane) : 'Steps, gaps and violations'),
    ...(rows.length > 0 ? [el('table', {}, el('thead', {}, el('tr', {}, ...headings)), el('tbody', {}, ...rows))] : []),
    ...notes.flatMap((note) => (note ? [el('p', { class: 'muted' }, note)] : [])),
  ];
}
