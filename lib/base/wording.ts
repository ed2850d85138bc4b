import { closest, distance } from 'fastest-levenshtein';

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** `a, b, c and 4 more`: keeps a message readable at any cluster size. */
export function some(names: readonly string[], most = 5): string {
  const shown = names.slice(0, most).join(', ');
  return names.length > most ? `${shown} and ${names.length - most} more` : shown;
}

function nearest(given: string, choices: readonly string[]): string | undefined {
  if (choices.length === 0) return undefined;
  const lower = given.toLowerCase();
  const best = closest(lower, choices);
  if (distance(lower, best.toLowerCase()) <= Math.max(2, given.length / 3)) return best;
  return lower.length > 3 ? choices.find((choice) => choice.includes(lower)) : undefined;
}

export function unknownChoice(what: string, given: string, choices: readonly string[]): string {
  const guess = nearest(given, choices);
  const hint = guess ? ` Did you mean "${guess}"?` : '';
  return `unknown ${what} ${JSON.stringify(given)}.${hint} Choices: ${some(choices, 30) || 'none'}`;
}

/** The distinct items of a list that is separated by commas. */
export const itemsOf = (list: string): string[] => [...new Set(list.split(',').flatMap((item) => item.trim() || []))];
