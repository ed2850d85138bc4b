import { afterAll, vi } from 'vitest';

// Unit test files share a process, so one must not leave its stubs to the next.
afterAll(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
  vi.useRealTimers();
});
