import { AsyncLocalStorage } from 'node:async_hooks';
import type { ScenarioResult } from '../../lib/engine/judging/result.ts';

/** The results of the test that is running. Benchmarks run trials outside any test. */
export const trialsSeen = new AsyncLocalStorage<ScenarioResult[]>();
