import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';

/** Long enough for a run that was just let in to show in the load. */
const LOOK_MS = 8_000;
const QUIET = 0.5;

function processorTimes() {
  const all = cpus().map(({ times }) => times);
  const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
  return { idle: sum(all.map(({ idle }) => idle)), total: sum(all.flatMap((times) => Object.values(times))) };
}

async function idleShare() {
  const before = processorTimes();
  await sleep(LOOK_MS);
  const after = processorTimes();
  return (after.idle - before.idle) / (after.total - before.total);
}

const inTurn = pLimit(1);

/**
 * Resolves, for one caller at a time, once the machine has processor time to spare. A run is busy at first and then
 * mostly waits, so runs that begin together starve their lab, and runs that begin in turn do not.
 */
export const quietMoment = () =>
  inTurn(async () => {
    while ((await idleShare()) < QUIET);
  });
