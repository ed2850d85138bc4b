import { some } from '../base/wording.ts';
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

const ITEMS_IN_FULL = 20;

export function alertText(alert: Alert): string {
  const items = alert.items.slice(0, ITEMS_IN_FULL).map(itemText);
  return [alert.title, ...items, ...restOf(alert, ITEMS_IN_FULL), footerOf(alert)].join('\n\n');
}
