import type { Config } from '../../lib/config/config.ts';
import type { DeployedFunction } from './function-roles.ts';

/** Up to here, concluding a night needs less than half of the smaller size. */
const SMALL_FLEET = 100;

/**
 * In MB. Lambda gives processor time in proportion to memory, a whole core at 1,769 MB, and bills a wait as it does
 * work. docs/performance.md has the measurements.
 */
export function memoryOf({ stack, clusters }: Config): Record<DeployedFunction, number> {
  const sized = (mb: number): number => stack.memoryMb ?? mb;
  // Both may conclude a run, which reads every history twice on one thread, and holds every result.
  const concluding = sized(clusters.length > SMALL_FLEET ? 2048 : 1024);
  return {
    // Judging workload-guard on 5,000 pods took 368 MB.
    control: sized(1024),
    // A step took up to 222 MB. The rest buys speed: a change is timed when it arrives.
    step: sized(1024),
    'remove-node': sized(1024),
    // It waits for hours, so it gets only twice what a step took, rounded up.
    upgrade: sized(512),
    conclude: concluding,
    sweep: concluding,
  };
}
