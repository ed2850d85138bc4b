// Each file in test/stores is what a real run left, a key and its document on each line. They are never rewritten.
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { historyCommand } from '../../lib/cli/history-command.ts';
import { judgeCommand } from '../../lib/cli/judge-command.ts';
import { reportCommand } from '../../lib/cli/report-command.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { FORMAT_VERSION } from '../../lib/store/documents.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { printedBy } from '../support/report-commands.ts';

describe.each(Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1))('a store of format %i', (version) => {
  let dir;
  const run = (command, ...args) => printedBy(command(builtInScenarios), '--store', join(dir, 'store'), ...args);

  beforeAll(async () => {
    dir = await mkdtemp(join(tmpdir(), 'seatrial-format-'));
    const store = folderStore(join(dir, 'store'));
    const lines = await readFile(new URL(`../stores/format-${version}.jsonl`, import.meta.url), 'utf8');
    for (const line of lines.trim().split('\n')) {
      const [key, document] = JSON.parse(line);
      await store.put(key, JSON.stringify(document));
    }
  });
  afterAll(() => rm(dir, { recursive: true }));

  test('is judged as it was', async () => {
    const { out, err } = await run(judgeCommand, '--json');
    const verdicts = JSON.parse(out).results.map(({ scenario, invariants }) => [
      scenario,
      invariants.map(({ verdict }) => verdict),
    ]);
    expect(Object.fromEntries(verdicts), err).toEqual({
      'concurrent-evictions': ['violated', 'violated', 'held'],
      'terminal-pod-eviction': ['held', 'held', 'held', 'held'],
    });
  });

  test('has its history', async () => {
    const { out, err } = await run(historyCommand);
    expect(out).toMatch(/concurrent-evictions.*failed/is);
    expect(out).toMatch(/terminal-pod-eviction.*passed/is);
    expect(err).toBe('');
  });

  test('gives a report with its evidence', async () => {
    const site = join(dir, 'site');
    expect(await run(reportCommand, '--out', site)).toMatchObject({ status: 0, err: '' });
    const [runId] = await readdir(join(site, 'runs'));
    const page = await readFile(join(site, 'runs', runId, 'report.html'), 'utf8');
    expect(page).toContain('Successfully assigned');
    expect(page).not.toMatch(/is damaged|is missing/);
  });
});
