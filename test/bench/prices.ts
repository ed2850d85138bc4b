import type { Config } from '../../lib/config/config.ts';
import type { BucketRequest } from './bucket.ts';
import type { Usage } from './meter.ts';

/** List prices in dollars, for us-east-1 and arm64, with no free tier. */
export const PRICES = {
  transition: 0.025 / 1000,
  gbSecond: 0.0000133334,
  invocation: 0.2 / 1e6,
  s3Read: 0.0004 / 1000,
  s3WriteOrList: 0.005 / 1000,
  s3GbMonth: 0.023,
  secretRead: 0.05 / 10_000,
  logGb: 0.5,
  /** Billed by the hour, for the hours in which it gets a value. */
  metricMonth: 0.3,
  alarmMonth: 0.1,
  compositeAlarmMonth: 0.5,
  dashboardMonth: 3,
};

export const NIGHTS_A_MONTH = 30;
export const HOURS_A_MONTH = 24 * NIGHTS_A_MONTH;

/* Not counted but assumed, each on the high side. */
const COLD_START_MS = 500;
const LOG_BYTES_AN_INVOCATION = 2000;
/** A kubeconfig's secret is read twice to connect, and again whenever the credentials are this old. */
const SECRET_KEPT_MS = 30_000;

export const sum = (values: number[]): number => values.reduce((total, each) => total + each, 0);
export const dollars = (amount: number, digits = 4): string => `$${amount.toFixed(digits)}`;

/** The distinct metrics to which these lines give a value. */
export function metricsIn(records): Set<string> {
  const named = records.flatMap((record) =>
    record._aws.CloudWatchMetrics.flatMap(({ Metrics }) => Metrics.map(({ Name }) => `${Name} ${record.cluster}`)),
  );
  return new Set(named);
}

export interface Billing {
  memoryMb: (name: string) => number;
  retention: Config['stack']['retention'];
}

/** What some work costs, apart from metrics, which are billed by the hour. Every invocation counts as a cold start. */
export function bill(usage: Usage, requests: BucketRequest[], { memoryMb, retention }: Billing) {
  const functions = Object.entries(usage.functions).map(([name, each]) => ({ name, ...each }));
  const invocations = sum(functions.map((each) => each.invocations));
  const gbSeconds = sum(
    functions.map(({ name, ms, invocations }) => ((ms + invocations * COLD_START_MS) / 1000) * (memoryMb(name) / 1024)),
  );
  const secretReads = sum(
    functions
      .filter(({ name }) => name !== 'control' && name !== 'conclude')
      .map(({ ms, invocations }) => 2 * invocations + ms / SECRET_KEPT_MS),
  );
  const count = (...verbs: string[]) => requests.filter(({ verb }) => verbs.includes(verb)).length;
  const written = requests.filter(({ verb }) => verb === 'PUT');
  const kept = new Map(written.map(({ key, bytes }) => [key, bytes]));
  const byteDays =
    sum([...kept.values()]) * retention.runDays + sum(written.map(({ bytes }) => bytes)) * retention.oldVersionDays;
  const parts = {
    'Step Functions': usage.transitions * PRICES.transition,
    Lambda: gbSeconds * PRICES.gbSecond + invocations * PRICES.invocation,
    S3:
      count('GET') * PRICES.s3Read +
      count('PUT', 'LIST') * PRICES.s3WriteOrList +
      (byteDays / 2 ** 30 / NIGHTS_A_MONTH) * PRICES.s3GbMonth,
    'secrets and logs':
      secretReads * PRICES.secretRead + ((invocations * LOG_BYTES_AN_INVOCATION) / 2 ** 30) * PRICES.logGb,
  };
  const counts = [
    `${usage.transitions} transitions`,
    `${invocations} invocations`,
    `${Math.round(gbSeconds)} GB-s`,
    `${count('GET')} S3 reads`,
    `${count('PUT', 'LIST')} writes and lists`,
  ];
  return { parts, total: sum(Object.values(parts)), counts: counts.join(', ') };
}

export const itemised = (parts: Record<string, number>, digits = 4): string =>
  Object.entries(parts)
    .map(([name, amount]) => `${name} ${dollars(amount, digits)}`)
    .join(', ');
