import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { historyCommand } from '../../lib/cli/commands/history.ts';
import { markKnownIssues } from '../../lib/results/history/known-issues.ts';
import { recordResult } from '../../lib/results/history/record-result.ts';
import { foldAttempts } from '../../lib/results/history/reruns.ts';
import { folderStore } from '../../lib/store/folder-store.ts';
import { failed, fingerprintOf, passed, unjudged } from '../support/nights.ts';

const CONTEXT = 'arn:aws:eks:eu-west-1:000000000000:cluster/prod';
let dir;

beforeAll(async () => {
  dir = await mkdtemp(join(tmpdir(), 'seatrial-history-'));
  const store = folderStore(dir);
  const issues = [{ scenario: 'drain', invariant: 'safe', reason: 'reported \u001b[2Jupstream' }];
  for (const result of [
    passed(0),
    unjudged(1, 'inconclusive'),
    foldAttempts([failed(2, ['in-time']), passed(2)]),
    failed(3, ['safe'], { fingerprint: fingerprintOf('v1.34.3') }),
    markKnownIssues(failed(3, ['safe'], { cluster: CONTEXT, scenario: 'drain' }), issues, 0),
  ]) {
    await recordResult(store, result);
  }
  await store.put('history/staging/torn.json', '{');
  await store.put('history/staging/.DS_Store', 'x');
});

afterAll(() => rm(dir, { recursive: true }));

async function history(...args) {
  const printed = { out: '', err: '' };
  await historyCommand([])
    .configureOutput({ writeOut: (text) => (printed.out += text), writeErr: (text) => (printed.err += text) })
    .parseAsync(args.includes('--config') ? args : ['--store', dir, ...args], { from: 'user' });
  return printed;
}

it('shows the verdicts, the open problem and what changed', async () => {
  expect((await history('evictions')).out.split('\n\n')[0]).toBe(
    [
      'evictions on staging',
      '  .?~F  passed 2 of 3 judged',
      `  last run: failed on 2026-03-05, stored at ${dir}/runs/night-3`,
      '  safe violated since 2026-03-05: safe was violated',
      '  last pass: 2026-03-04',
      '  since the last pass: kubelet v1.33.4 -> v1.34.3',
    ].join('\n'),
  );
});

it('keeps a known issue in sight, as text', async () => {
  const { out } = await history('--cluster', CONTEXT);
  expect(out).toContain('safe violated since 2026-03-05 (known issue: reported upstream)');
  expect(out).not.toContain('staging');
});

it('prints only JSON with --json, and reports a damaged history beside it', async () => {
  const { out, err } = await history('--json');
  expect(JSON.parse(out).histories.map(({ cluster }) => cluster)).toEqual([CONTEXT, 'staging']);
  expect(err).toMatch(/^\S+torn\.json is damaged.*\n$/);
});

it('lists the choices for a name with no history', async () => {
  await expect(history('eviction')).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringContaining('drain, evictions'),
  });
});

it('says so when the store is empty', async () => {
  expect((await history('--store', join(dir, 'absent'))).out).toMatch(/^No history in .*absent\./);
});

it("reads the configuration's store, and tells runs from a terminal from the deployment's", async () => {
  await writeFile(join(dir, 'seatrial.yaml'), 'store: ./both\nclusters: [{ name: staging }]');
  await recordResult(folderStore(join(dir, 'both')), failed(0), 'aws');
  await recordResult(folderStore(join(dir, 'both')), passed(1), 'terminal');
  const { out } = await history('--config', join(dir, 'seatrial.yaml'));
  expect(out).toMatch(/^evictions on staging\n {2}F .*\nevictions on staging, from a terminal\n {2}\. /s);
});
