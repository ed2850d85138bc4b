import { some } from '../../base/wording.ts';
import type { Alert, AlertItem } from './alert.ts';

export const nameSome = (names: string[], most: number): string => some([...new Set(names)], most);

export const headingOf = ({ scenario, cluster }: AlertItem): string => `${scenario} on ${cluster}`;

export function itemText(item: AlertItem): string {
  const lines = [
    ...item.lines,
    ...item.links.map(({ text, href }) => `${text}: ${href}`),
    ...(item.storedAt ? [`stored at: ${item.storedAt}`] : []),
    ...(item.reproduce ? [`reproduce: ${item.reproduce}`] : []),
  ];
  return [headingOf(item), ...lines.map((line) => `  ${line}`)].join('\n');
}

/** Names the items past the first `shown`, if there are any. */
export function restOf({ items }: Alert, shown: number): string[] {
  return items.length > shown ? [`Also: ${nameSome(items.slice(shown).map(headingOf), 200)}`] : [];
}

export const footerOf = ({ severity, runId }: Alert): string => `Severity: ${severity}. Run: ${runId}.`;

/** The first items: at most `most`, and past the very first only as many as fit in `room` characters. */
export function itemsInFull({ items }: Alert, most: number, room: number): AlertItem[] {
  let left = room;
  return items.slice(0, most).filter((item, index) => {
    left -= itemText(item).length;
    return index === 0 || left >= 0;
  });
}

const IN_FULL = { items: 20, characters: 60_000 };

export function alertText(alert: Alert): string {
  const items = itemsInFull(alert, IN_FULL.items, IN_FULL.characters).map(itemText);
  return [alert.title, ...items, ...restOf(alert, items.length), footerOf(alert)].join('\n\n');
}
