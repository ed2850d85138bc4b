import { build } from 'esbuild';
import { expect, test } from 'vitest';

test('the command line starts without the libraries that are slow to load', async () => {
  const { metafile } = await build({
    absWorkingDir: new URL('../..', import.meta.url).pathname,
    entryPoints: ['lib/cli/main.ts'],
    ...{ bundle: true, packages: 'external', platform: 'node', format: 'esm', metafile: true, write: false },
  });
  const loaded = new Set(['lib/cli/main.ts']);
  for (const file of loaded) {
    for (const { path, kind } of metafile.inputs[file]?.imports ?? []) if (kind !== 'dynamic-import') loaded.add(path);
  }
  expect(loaded).toContain('commander');
  expect([...loaded].filter((name) => /^(@kubernetes|@aws-sdk|esbuild)/.test(name))).toEqual([]);
});
