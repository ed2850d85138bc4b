import { setImmediate } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { builtInScenarios } from '../../../lib/scenarios/catalogue.ts';
import { FEATURES, featuresOf } from '../../generated/coverage.ts';
import { accountOf, scoreboard } from '../../generated/score.ts';
import { simulate } from '../../generated/simulate.ts';
import { namedNamespaces, storyOf } from '../../generated/story.ts';
import { storyInWords } from '../../generated/words.ts';
import { judge } from '../../support/timelines.ts';

// STORIES=50000 judges more, and prints the figures. SEED=123 judges one, and prints its story and its verdict.
const { STORIES, SEED } = process.env;
const USUAL_COUNT = 10_000;
const seeds = SEED ? [Number(SEED)] : Array.from({ length: Number(STORIES ?? USUAL_COUNT) }, (_, index) => index + 1);
const isLargeSample = seeds.length >= USUAL_COUNT;

const guard = builtInScenarios.find(({ name }) => name === 'workload-guard');

describe(`workload-guard on ${seeds.length} generated timelines`, () => {
  const board = scoreboard();
  const miscarried = [];
  const counts = new Map();

  beforeAll(async () => {
    for (const seed of seeds) {
      const story = storyOf(seed);
      const { entries, deviations } = simulate(story);
      if (deviations.length > 0) {
        miscarried.push(`${storyInWords(story)}\n  but ${deviations.join('; ')}`);
        continue;
      }
      const { selector, graceMs: grace, deadlineMs: deadline } = story;
      const params = { namespaces: namedNamespaces(story).join(), selector, grace, deadline };
      const outcome = judge(guard, entries, { params });
      board.add(story, outcome);
      for (const feature of featuresOf(story)) counts.set(feature, (counts.get(feature) ?? 0) + 1);
      if (SEED) console.log(accountOf(story, outcome));
      // The test runner gives up on a worker that does not answer.
      if (seed % 500 === 0) await setImmediate();
    }
    if (STORIES) console.log(board.table());
  });

  const expectNone = (accounts) => expect(accounts.length, `\n${accounts.slice(0, 3).join('\n\n')}\n`).toBe(0);

  test('every story comes out as it was constructed', () => expectNone(miscarried));

  test.for([
    'an outage passed',
    'it passed with every workload deleted',
    'ordinary work failed',
    'an innocent workload was blamed',
    'a workload at fault was not named',
    'it was skipped',
  ])('in no story can it be said that %s', (what) => {
    expectNone(board.disagreements.filter((each) => each.what === what).map(({ account }) => account));
  });

  test.runIf(isLargeSample)('under 5% of those without a gap are inconclusive, counting stalls or not', () => {
    const { withoutGap, clean } = board.figures();
    expect(Math.max(withoutGap, clean), board.table()).toBeLessThan(0.05);
  });

  test.runIf(isLargeSample)('with no gap or stall, nearly every outage fails and is not merely inconclusive', () => {
    const { cleanOutages, plainOutages } = board.figures();
    expect(cleanOutages, board.table()).toBeLessThan(0.05);
    // These leave out the outages that the manual itself calls inconclusive.
    expect(plainOutages, board.table()).toBeLessThan(0.005);
  });

  test.runIf(isLargeSample)('the mix has each kind and each event at least 5 times', () => {
    expect(FEATURES.filter((feature) => (counts.get(feature) ?? 0) < 5)).toEqual([]);
  });
});

test('a seed always gives the same timeline', () => {
  expect(simulate(storyOf(7))).toEqual(simulate(storyOf(7)));
});
