import * as z from 'zod';

/** A Lambda error is JSON that holds its message. Undefined for any other text. */
export function errorMessageIn(text: string): string | undefined {
  try {
    return z.object({ errorMessage: z.string() }).parse(JSON.parse(text)).errorMessage;
  } catch {
    return undefined;
  }
}

export const failureMessage = (text: string): string => errorMessageIn(text) ?? text;
