import type { Catalogue } from '../engine/scenario.ts';
import { concurrentEvictions } from './concurrent-evictions.ts';
import { evictionBudget } from './eviction-budget.ts';
import { kubeletPodCleanup } from './kubelet-pod-cleanup.ts';
import { terminalPodEviction } from './terminal-pod-eviction.ts';

export const builtInScenarios: Catalogue = [
  concurrentEvictions,
  terminalPodEviction,
  evictionBudget,
  kubeletPodCleanup,
];
