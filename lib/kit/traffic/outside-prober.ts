import { randomUUID } from 'node:crypto';
import { request as http } from 'node:http';
import { request as https } from 'node:https';
import { SECOND } from '../../base/duration.ts';
import { messageOf } from '../../base/errors.ts';
import type { Pace, Tick } from './prober.ts';
import { wakeUpsOf } from './prober.ts';

/** It stops when nobody has read it for this long. */
const ABANDONED_MS = 15 * SECOND;

/** By key. They belong to no invocation, so they go on through a hand-off wherever the process does. */
const probers = new Map<string, { ticks: Tick[]; readAt: number }>();

/** Resolves to what went wrong, if anything. Each request has a connection of its own, as a new client would. */
function errorOf(url: string, timeoutMs: number): Promise<{ isTimeout: boolean; error: string } | undefined> {
  const signal = AbortSignal.timeout(timeoutMs);
  return new Promise((resolve) => {
    const fail = (error: Error): void => resolve({ isTimeout: signal.aborted, error: messageOf(error) });
    const options = { agent: false, signal, headers: { 'user-agent': 'seatrial' } };
    const sent = (url.startsWith('https:') ? https : http)(url, options, (answer) => {
      const { statusCode = 0 } = answer;
      answer
        .resume()
        .on('error', fail)
        .on('end', () => resolve(statusCode < 400 ? undefined : { isTimeout: false, error: `HTTP ${statusCode}` }));
    });
    sent.on('error', fail).end();
  });
}

function start(key: string, urls: readonly string[], pace: Pace): { ticks: Tick[]; readAt: number } {
  const prober = { ticks: [] as Tick[], readAt: Date.now() };
  const { napMs, every } = wakeUpsOf(pace);
  const life = randomUUID();
  const after = (number: number): Tick => ({
    life,
    number: number + 1,
    at: Date.now(),
    lateness: 0,
    successes: urls.map(() => 0),
    failures: [],
  });
  let tick = after(0);
  let count = 0;
  let last = Date.now();
  const timer = setInterval(() => {
    const sentAt = Date.now();
    if (sentAt - prober.readAt > ABANDONED_MS) {
      probers.delete(key);
      return clearInterval(timer);
    }
    tick.lateness = Math.max(tick.lateness, sentAt - last - napMs);
    last = sentAt;
    if (sentAt - tick.at >= SECOND) {
      prober.ticks = [...prober.ticks.slice(-60), { ...tick, at: sentAt }];
      tick = after(tick.number);
    }
    if (count++ % every !== 0) return;
    for (const [target, url] of urls.entries()) {
      void errorOf(url, pace.timeoutMs).then((failure) => {
        if (failure) tick.failures.push({ target, sentAt, ...failure });
        else tick.successes[target] = (tick.successes[target] ?? 0) + 1;
      });
    }
  }, napMs).unref();
  probers.set(key, prober);
  return prober;
}

/** The latest ticks of a prober in this process, which verifies certificates. The first call starts it. */
export function outsideTicks(key: string, urls: readonly string[], pace: Pace): Tick[] {
  const prober = probers.get(key) ?? start(key, urls, pace);
  prober.readAt = Date.now();
  return prober.ticks;
}
