import { stripVTControlCharacters } from 'node:util';

/** Without terminal colours, and with a visible stand-in for each character that would hide or reorder text. */
export function visible(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n?/g, '\n')
    .replace(/[^\P{Cc}\n\t]|[\p{Cs}\p{Bidi_Control}]/gu, '\ufffd');
}
