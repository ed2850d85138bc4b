// Each file in test/stores is what a real run left, a key and its document on each line. They are never rewritten.
import { mkdtemp, readdir, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { historyCommand } from '../../lib/cli/commands/history.ts';
import { judgeCommand } from '../../lib/cli/commands/judge.ts';
import { reportCommand } from '../../lib/cli/commands/report.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { FORMAT_VERSION } from '../../lib/store/documents.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { printedBy } from '../support/report-commands.ts';

/** For the tests of one `describe`. `run` runs a command on it. */
function useStore(name) {
  const opened = {
    dir: '',
    run: (command, ...args) => printedBy(command(builtInScenarios), '--store', join(opened.dir, 'store'), ...args),
  };
  beforeAll(async () => {
    opened.dir = await mkdtemp(join(tmpdir(), 'seatrial-format-'));
    const store = folderStore(join(opened.dir, 'store'));
    const lines = await readFile(new URL(`../stores/${name}.jsonl`, import.meta.url), 'utf8');
    for (const line of lines.trim().split('\n')) {
      const [key, document] = JSON.parse(line);
      await store.put(key, JSON.stringify(document));
    }
  });
  afterAll(() => rm(opened.dir, { recursive: true }));
  return opened;
}

describe('runs of format 1 over real workloads are judged again', () => {
  const { run } = useStore('format-1-workloads');
  const judged = async (runId) => JSON.parse((await run(judgeCommand, runId, '--json')).out).results[0];

  test('a Recreate rollout passes, and its downtime is listed', async () => {
    expect(await judged('20270102-043141-b6eb47')).toMatchObject({
      verdict: 'passed',
      workloads: [{ name: 'web', verdict: 'held', message: expect.stringMatching(/for 2.1 s, .* in a rollout$/) }],
    });
  });

  test('a broken budget fails, and names its workload', async () => {
    const { verdict, invariants } = await judged('20270102-043150-951b84');
    expect([verdict, invariants[0].findings]).toMatchObject([
      'failed',
      [{ kind: 'Deployment', namespace: 'shop', name: 'web', message: expect.stringContaining('had 0 for 1.6 s') }],
    ]);
  });

  test('a drain that a workload did not recover from fails', async () => {
    expect((await judged('20270102-043202-15d38a')).reason).toMatch(
      /^workloads-recover: ReplicaSet shop\/web-\S+ had 0 of 2/,
    );
  });
});

describe.each(Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1))('a store of format %i', (version) => {
  const store = useStore(`format-${version}`);
  const { run } = store;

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
    const site = join(store.dir, 'site');
    expect(await run(reportCommand, '--out', site)).toMatchObject({ status: 0, err: '' });
    const [runId] = await readdir(join(site, 'runs'));
    const page = await readFile(join(site, 'runs', runId, 'report.html'), 'utf8');
    expect(page).toContain('Successfully assigned');
    expect(page).not.toMatch(/is damaged|is missing/);
  });
});
