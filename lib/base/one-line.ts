import { stripVTControlCharacters } from 'node:util';

/** Text from a cluster can neither start a line of its own, nor steer a terminal, nor reverse what follows it. */
export function oneLine(text: string): string {
  return stripVTControlCharacters(text).replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ');
}

/** At most `max` UTF-16 units, and never half a character. */
export function clip(text: string, max: number): string {
  return text.length <= max ? text : `${text.slice(0, max - 3).replace(/\p{Cs}$/u, '')}...`;
}

export function shortLine(text: string, max = 600): string {
  return clip(oneLine(text).trim(), max);
}
