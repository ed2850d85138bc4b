import { build } from 'esbuild';

await build({
  entryPoints: { cli: 'lib/cli/main.ts', index: 'lib/sdk/index.ts', 'lab-hub': 'lib/lab/hub-main.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  packages: 'external',
  platform: 'node',
  format: 'esm',
  target: 'node20',
  logLevel: 'warning',
});
