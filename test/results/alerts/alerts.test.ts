import { execFileSync } from 'node:child_process';
import { describe, expect, it, vi } from 'vitest';
import { shellCommand } from '../../../lib/base/shell.ts';
import { alertSecrets, alertsConfigSchema } from '../../../lib/config/schemas/alerts.ts';
import { Rejected } from '../../../lib/results/alerts/alert.ts';
import { announce, redeliver, sendTestAlert } from '../../../lib/results/alerts/announce.ts';
import {
  emitDeliveryMetrics,
  emitResultMetrics,
  METRICS,
  metricDimensions,
} from '../../../lib/results/alerts/metrics.ts';
import { invokeCommandFor } from '../../../lib/results/alerts/reproduce.ts';
import { alertText } from '../../../lib/results/alerts/text.ts';
import { markKnownIssues } from '../../../lib/results/history/known-issues.ts';
import { recordResult } from '../../../lib/results/history/record-result.ts';
import { memoryStore } from '../../support/memory-store.ts';
import { DAY_MS, failed, fingerprintOf, invariant, passed, unjudged } from '../../support/nights.ts';

function channel(name, minSeverity = 'notice') {
  const titles = [];
  return { name, minSeverity, titles, send: vi.fn(async ({ title }) => void titles.push(title)) };
}

function setUp(...channels) {
  const store = { ...memoryStore(), locate: (key) => `s3://results/team/${key}` };
  const clock = { time: 0, now: () => clock.time, sleep: async () => {} };
  const mailing = { store, channels, clock };
  const night = async (...results) => {
    const outcomes = await Promise.all(
      results.map(async (result) => ({ result, ...(await recordResult(store, result)) })),
    );
    return announce({
      ...mailing,
      runId: results[0].runId,
      outcomes,
      reproduce: (result) =>
        invokeCommandFor(result, { catalogue: [], clusters: [], params: {}, isScheduled: false }, {}),
    });
  };
  return { store, clock, night, redeliver: () => redeliver(mailing) };
}

const FAILED = 'FAILED evictions on staging: safe';
const RECOVERED = 'RECOVERED evictions on staging: safe';
const outage = () => Promise.reject(new Error('HTTP 503'));

describe('an alert', () => {
  it('says what broke, the evidence, what changed, where to look and how to reproduce it', async () => {
    const { night } = setUp();
    const executionArn = 'arn:aws:states:eu-west-1:000000000000:execution:evictions:night-1';
    const invariants = [invariant('safe', 'violated', { evidence: ['pod a got 409'] })];
    await night(passed(0));
    const { alerts } = await night(failed(1, [], { invariants, executionArn, fingerprint: fingerprintOf('v1.34.3') }));
    expect(alerts.map(alertText)).toEqual([
      `${FAILED}

evictions on staging
  safe: the guarantee of safe
  safe was violated
  pod a got 409
  since the last pass: kubelet v1.33.4 -> v1.34.3
  report: https://eu-west-1.console.aws.amazon.com/s3/object/results?prefix=team%2Fruns%2Fnight-1%2Freport.html
  execution: https://eu-west-1.console.aws.amazon.com/states/home?region=eu-west-1#/v2/executions/details/${executionArn}
  stored run: https://eu-west-1.console.aws.amazon.com/s3/buckets/results?prefix=team%2Fruns%2Fnight-1%2F
  stored at: s3://results/team/runs/night-1
  reproduce: seatrial invoke evictions --cluster staging

Severity: error. Run: night-1.`,
    ]);
  });

  it("keeps a cluster's text on its own line, and has no link for a local execution", async () => {
    const invariants = [invariant('safe', 'violated', { message: 'a\r\n  reproduce: other\u001b[31m\u202e' })];
    const executionArn = 'arn:aws:states:local:000000000000:execution:evictions:one';
    const { alerts } = await setUp().night(failed(0, [], { invariants, executionArn }));
    expect(alerts[0].items[0].lines[1]).toBe('a   reproduce: other');
    expect(alerts[0].items[0].links).toEqual([]);
  });

  it('quotes its command so that a shell reads the same words', () => {
    const words = ["it's", 'a b', '$(echo x)', '`y`', '*', '', '~', 'a;b'];
    expect(execFileSync('sh', ['-c', shellCommand(['printf', '%s\\n', ...words])], { encoding: 'utf8' })).toBe(
      `${words.join('\n')}\n`,
    );
  });

  it('covers all clusters that fail alike, and all scenarios of a cluster that cannot be judged', async () => {
    const { alerts } = await setUp().night(
      ...['d', 'c', 'b', 'a'].map((cluster) => failed(0, ['safe'], { cluster })),
      failed(0, ['safe', 'in-time'], { cluster: 'e' }),
      ...['x', 'y', 'z'].map((scenario) => unjudged(0, 'inconclusive', { cluster: 'far', scenario })),
    );
    expect(alerts.map(({ title, severity, items }) => [title, severity, items.length])).toEqual([
      ['FAILED evictions on a, b and 2 more: safe', 'error', 4],
      ['FAILED evictions on e: safe, in-time', 'error', 1],
      ['INCONCLUSIVE x, y and 1 more on far', 'warning', 3],
    ]);
  });
});

describe('announcing', () => {
  it('tells a failure once, then in one weekly digest, then its recovery', async () => {
    const mail = channel('mail');
    const { night } = setUp(mail);
    const other = (count) =>
      (count < 2 ? passed : (n, more) => failed(n, ['in-time'], more))(count, { cluster: 'prod' });
    await night(passed(0));
    for (let count = 1; count < 10; count++) await night(failed(count), other(count));
    await night(passed(10));
    expect(mail.titles).toEqual([
      FAILED,
      'FAILED evictions on prod: in-time',
      'STILL OPEN evictions on prod, staging',
      RECOVERED,
    ]);
  });

  it('pages only for leftovers by default, and resolves under the same key', async () => {
    const pager = channel('pager', alertsConfigSchema.parse({ pagerduty: { secret: 'key' } }).pagerduty.minSeverity);
    const { night } = setUp(pager);
    await night(failed(0, ['safe'], { cleanup: 'incomplete', leftovers: ['node-1 is cordoned'] }));
    await night(passed(1));
    const [[opened], [closed], ...others] = pager.send.mock.calls;
    expect([opened.status, closed.status, others]).toEqual(['firing', 'resolved', []]);
    expect(opened.items[0].lines[0]).toBe('left behind: node-1 is cordoned');
    expect(closed.items[0].keys).toEqual(opened.items[0].keys);
  });

  it('sends once, however often the task is repeated, and at the same time too', async () => {
    const mail = channel('mail');
    const { night } = setUp(mail);
    const results = [failed(0), failed(0, ['safe'], { cluster: 'prod' })];
    const racing = await Promise.all([night(...results), night(...results), night(...results)]);
    await night(...results.toReversed());
    expect(mail.titles).toHaveLength(1);
    expect(racing.map(({ deliveries }) => deliveries[0].waiting)).toEqual([0, 0, 0]);
  });

  it('rides out a brief failure', async () => {
    const mail = channel('mail');
    mail.send.mockImplementationOnce(outage).mockImplementationOnce(outage);
    expect((await setUp(mail).night(failed(0))).deliveries).toEqual([
      { channel: 'mail', sent: 1, waiting: 0, dead: 0, errors: [] },
    ]);
  });

  it('keeps what a broken channel missed, in order, without holding up or repeating to the others', async () => {
    const [mail, chat] = [channel('mail'), channel('chat')];
    const { night, redeliver } = setUp(chat, mail);
    await chat.send.withImplementation(outage, async () => {
      await night(failed(0));
      expect((await night(passed(1))).deliveries[0]).toMatchObject({ waiting: 2, errors: [`${FAILED}: HTTP 503`] });
    });
    expect(await redeliver()).toMatchObject([{ sent: 2, waiting: 0 }, { sent: 0 }]);
    expect([chat.titles, mail.titles]).toEqual([
      [FAILED, RECOVERED],
      [FAILED, RECOVERED],
    ]);
  });

  it('takes over from a sender that died', async () => {
    const mail = channel('mail');
    const { night, redeliver, clock } = setUp(mail);
    await new Promise((sending) => {
      mail.send.mockImplementationOnce(() => new Promise(() => sending()));
      night(failed(0));
    });
    await redeliver();
    expect(mail.titles).toEqual([]);
    clock.time += 600_000;
    await redeliver();
    expect(mail.titles).toEqual([FAILED]);
  });

  it('gives up at once on a rejected alert, after a week on any other, and keeps both', async () => {
    const mail = channel('mail');
    mail.send.mockRejectedValueOnce(new Rejected('HTTP 400')).mockImplementation(outage);
    const { night, redeliver, clock, store } = setUp(mail);
    expect((await night(failed(0))).deliveries).toMatchObject([{ dead: 1, waiting: 0 }]);
    expect((await night(passed(1))).deliveries).toMatchObject([{ dead: 0, waiting: 1 }]);
    clock.time += 7 * DAY_MS;
    expect(await redeliver()).toMatchObject([{ dead: 1, waiting: 0 }]);
    expect(await store.list('alerts/dead/mail/')).toHaveLength(2);
  });

  it('sets a damaged outbox aside and goes on', async () => {
    const mail = channel('mail');
    const { night, store } = setUp(mail);
    await store.put('alerts/outbox/mail.json', '{');
    expect((await night(failed(0))).deliveries).toMatchObject([
      { sent: 1, dead: 1, errors: [expect.stringContaining('is damaged')] },
    ]);
  });

  it('sends a test alert whatever the minimum severity, and says where it failed', async () => {
    const channels = [channel('pager', 'critical'), { ...channel('chat'), send: outage }];
    expect(await sendTestAlert({ channels })).toEqual([{ channel: 'pager' }, { channel: 'chat', error: 'HTTP 503' }]);
    expect(channels[0].titles).toEqual(['TEST alerts reach this channel']);
  });
});

describe('the configuration', () => {
  it('takes names and ARNs of secrets', () => {
    const arn = 'arn:aws:secretsmanager:eu-west-1:000000000000:secret:team/pager-AbCdEf';
    expect(
      alertSecrets(alertsConfigSchema.parse({ slack: { secret: 'team/slack' }, pagerduty: { secret: arn } })),
    ).toEqual(['team/slack', arn]);
  });

  it.each([
    { slack: { secret: 'https://chat.invalid/hush' } },
    { pagerduty: { secret: 'hush'.repeat(8) } },
    { webhook: { secret: 'a', minSeverity: 'high' } },
    { email: ['nobody'] },
    { emails: [] },
  ])('refuses %j without repeating a secret', (config) => {
    expect(alertsConfigSchema.safeParse(config).error.message).not.toContain('hush');
  });
});

describe('metrics', () => {
  function emitted(emit, values) {
    const lines = [];
    const write = vi.spyOn(process.stdout, 'write').mockImplementation((line) => lines.push(JSON.parse(line)) > 0);
    emit(values, { stack: 'seatrial-prod', resting: [] });
    write.mockRestore();
    return lines.map(({ _aws, ...fields }) => {
      const [{ Namespace, Dimensions, Metrics }] = _aws.CloudWatchMetrics;
      const pick = (names) => Object.fromEntries(names.map((name) => [name, fields[name]]));
      return { Namespace, dimensions: Dimensions.map(pick), counts: pick(Metrics.map(({ Name }) => Name)) };
    });
  }

  it('count for the stack and for each cluster, known issues left out', () => {
    const issues = [{ scenario: 'evictions', invariant: 'safe', reason: 'known' }];
    const results = [
      markKnownIssues(failed(0, ['safe', 'in-time']), issues, 0),
      unjudged(0, 'inconclusive', { cluster: 'prod', cleanup: 'incomplete' }),
    ];
    const line = (cluster, InvariantsViolated, RunsInconclusive, CleanupsIncomplete, RunsFinished) => ({
      Namespace: 'Seatrial',
      dimensions: [metricDimensions('seatrial-prod', cluster)],
      counts: { InvariantsViolated, RunsInconclusive, CleanupsIncomplete, RunsFinished },
    });
    expect(emitted(emitResultMetrics, results)).toEqual([
      line(undefined, 1, 1, 1, 2),
      line('staging', 1, 0, 0, 1),
      line('prod', 0, 1, 1, 1),
    ]);
  });

  it('count alerts that wait or were given up', () => {
    const [{ counts }] = emitted(emitDeliveryMetrics, [
      { waiting: 2, dead: 0 },
      { waiting: 1, dead: 1 },
    ]);
    expect(counts).toEqual({ [METRICS.alertsWaiting.name]: 3, [METRICS.deadLetters.name]: 1 });
  });
});
