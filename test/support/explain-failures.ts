import { aroundEach } from 'vitest';
import { trialsSeen } from './trials-seen.ts';

// A failed `toMatchObject` shows the wrong verdict but hides its reason, and a rare failure may not come again.
aroundEach(async (runTest, { task }) => {
  const results = [];
  await trialsSeen.run(results, runTest);
  const [error] = task.result?.errors ?? [];
  if (!error) return;
  for (const { scenario, verdict, reason, notes, leftovers } of results) {
    error.message += `\n${scenario}: ${[verdict, reason, ...notes, ...leftovers].filter(Boolean).join('; ')}`;
  }
});
