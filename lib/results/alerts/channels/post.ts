import { Rejected } from '../alert.ts';

export interface Endpoint {
  url: string;
  headers?: Record<string, string> | undefined;
}

const TIMEOUT_MS = 10_000;
/** The payload is invalid. After any other status a retry may work, once the receiver or the secret is fixed. */
const REJECTIONS = [400, 413, 422];

/** The URL and headers are secret, and fetch's errors and the receiver's answer may repeat them: only codes get out. */
export async function postJson({ url, headers }: Endpoint, body: object): Promise<void> {
  let status: number;
  try {
    const sent = new Headers(headers);
    sent.set('content-type', 'application/json');
    const response = await fetch(url, {
      method: 'POST',
      headers: sent,
      body: JSON.stringify(body),
      redirect: 'manual',
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    await response.body?.cancel();
    status = response.status;
  } catch (error) {
    const { name, cause } = error as Error & { cause?: { code?: string } };
    throw new Error(`the request failed (${cause?.code ?? name})`);
  }
  if (status >= 300) throw new (REJECTIONS.includes(status) ? Rejected : Error)(`the receiver answered HTTP ${status}`);
}
