import { setFlagsFromString } from 'node:v8';

/**
 * Left alone, V8 lets the heap grow to four times what is in use, and reading a large cluster makes garbage fast. Lambda
 * takes no V8 flags, but these two are looked up at each collection, so they can be set while the process runs.
 */
export function keepHeapLean(): void {
  setFlagsFromString('--heap-growing-percent=25');
  setFlagsFromString('--semi-space-growth-factor=1');
}
