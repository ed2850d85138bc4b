import { expect, test } from 'vitest';
import { CASES, crashAndSweep, crashWithRetry, nameOf } from '../endurance/crashes.ts';
import { useLab } from '../support/lab.ts';
import { seeded } from '../support/seeded.ts';

// A seeded sample of `npm run crash-matrix`.
const lab = useLab({ nodes: 2 });

/** A case writes at least this often, unless it says otherwise. */
const FEWEST_WRITES = 6;

function pointFor(each, purpose) {
  const random = seeded(`${nameOf(each)} ${purpose}`);
  return {
    write: 1 + Math.floor(random() * (each.writes ?? FEWEST_WRITES)),
    when: random() < 0.5 ? 'before' : 'after',
  };
}

const named = (cases) => cases.map((each) => [nameOf(each), each]);

test.concurrent.for(named(CASES.filter(({ needsLabAlone }) => !needsLabAlone)))(
  '%s, killed and retried, is never wrong',
  async ([, each]) => {
    expect(await crashWithRetry(lab(), each, pointFor(each, 'retry'))).toMatchObject({
      killedAt: expect.any(String),
      faults: [],
    });
  },
);

test.for(named(CASES.filter(({ fault }) => !fault)))(
  '%s, killed for good and swept, leaves the cluster as it was',
  async ([, each]) => {
    expect(await crashAndSweep(lab(), each, [pointFor(each, 'sweep')])).toEqual({
      killedAt: [expect.any(String)],
      faults: [],
    });
  },
);
