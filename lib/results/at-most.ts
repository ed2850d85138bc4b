/** The first `most` lines, and one that counts the others. */
export const atMost = (lines: string[], most: number): string[] =>
  lines.length > most ? [...lines.slice(0, most), `and ${lines.length - most} more`] : lines;
