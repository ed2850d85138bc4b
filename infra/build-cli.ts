import { existsSync } from 'node:fs';
import { build } from 'esbuild';

const entryPoints = Object.fromEntries(
  Object.entries({ cli: 'lib/cli/main.ts', 'lab-hub': 'lib/lab/hub-main.ts' }).filter(([, file]) => existsSync(file)),
);

await build({
  entryPoints,
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  target: 'node20',
  logLevel: 'warning',
});
