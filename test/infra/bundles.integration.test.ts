import { expect, test } from 'vitest';
import { bundleHandler } from '../../infra/bundle.ts';
import { DEPLOYED_FUNCTIONS } from '../../infra/stack/function-roles.ts';

test.each(DEPLOYED_FUNCTIONS)(
  'the bundle of %s is under 2.5 MB, with nothing of the lab, the command line or the local runner',
  { timeout: 120_000 },
  async (name) => {
    const { files, sources } = await bundleHandler(`functions/${name}.ts`);
    expect(Object.values(files).reduce((sum, { length }) => sum + length, 0)).toBeLessThan(2.5e6);
    expect(sources).toContain('lib/run/task.ts');
    // Packaging has checked the configuration. Building its schema would slow every cold start.
    expect(sources).not.toContain('lib/config/config.ts');
    const unwanted = /^(lib\/(lab|cli|workflow\/(local|run-locally))|infra|test)\b|commander|node_modules\/esbuild\//;
    expect(sources.filter((source) => unwanted.test(source))).toEqual([]);
  },
);
