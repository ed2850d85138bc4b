import { stripVTControlCharacters } from 'node:util';

/** Strips line breaks, escape sequences and bidi controls, so that text from a cluster is safe to print. */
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
