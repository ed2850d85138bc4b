import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFile, mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { parse } from 'junit2json';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { withFileOptions, writeFiles } from '../../lib/cli/output/result-files.ts';
import { passed } from '../support/nights.ts';
import { printedBy } from '../support/report-commands.ts';
import { runOf } from '../support/report-samples.ts';

let dir;
let junit;
let markdown;

beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'seatrial-files-'));
  [junit, markdown] = [join(dir, 'junit.xml'), join(dir, 'summary.md')];
});
afterEach(() => {
  vi.unstubAllEnvs();
  return rm(dir, { recursive: true });
});

const run = (action, ...args) =>
  printedBy(
    withFileOptions(new Command().option('--dry-run')).action(action),
    '--junit',
    junit,
    '--markdown',
    markdown,
    ...args,
  );

async function expectUnfinished() {
  const root = await parse(await readFile(junit, 'utf8'));
  expect(root).toMatchObject({ tests: 1, failures: 0, errors: 1 });
  expect(root.testsuite[0].testcase[0].error[0].message).toContain('did not finish');
  expect(await readFile(markdown, 'utf8')).toMatch(/^## ⚠️ .*did not finish/s);
}

test('a command that is killed leaves files which say that the run did not finish', async () => {
  const script = `
    import { Command } from 'commander';
    import { withFileOptions } from './lib/cli/output/result-files.ts';
    const args = ${JSON.stringify(['--junit', junit, '--markdown', markdown])};
    withFileOptions(new Command()).action(() => process.kill(process.pid, 'SIGKILL')).parse(args, { from: 'user' });`;
  const child = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '--eval', script], {
    cwd: new URL('../..', import.meta.url),
    stdio: 'inherit',
  });
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
  await expectUnfinished();
}, 60_000);

test("a command that stops before it runs anything does not leave an earlier run's pass", async () => {
  await run((options) => writeFiles(options, runOf([passed(0)]), {}));
  expect(await parse(await readFile(junit, 'utf8'))).toMatchObject({ tests: 1, errors: 0 });
  await expect(run(() => Promise.reject(new Error('no kubeconfig')))).rejects.toThrow('no kubeconfig');
  await expectUnfinished();
});

test('a dry run writes neither file', async () => {
  await run(() => {}, '--dry-run');
  for (const path of [junit, markdown]) await expect(readFile(path)).rejects.toThrow('ENOENT');
});

test("in a job's summary, the result replaces only its own placeholder", async () => {
  vi.stubEnv('GITHUB_STEP_SUMMARY', markdown);
  await writeFile(markdown, 'earlier\n');
  await run(async (options) => {
    await appendFile(markdown, 'from the hook\n');
    writeFiles(options, runOf([passed(0)]), {});
  });
  const text = await readFile(markdown, 'utf8');
  expect(text).toMatch(/^earlier\n## ✅ Seatrial: Passed.*\nfrom the hook\n$/s);
  expect(text).not.toContain('did not finish');
});
