import { digest } from '../../lib/base/digest.ts';
import type { Config } from '../../lib/config/config.ts';
import type { StackInput } from './template.ts';

/*
 * The missing-run alarm counts from the deployment that set the schedule and the clusters. A stack remembers that time
 * in an output, so that a pipeline which deploys every day does not put the alarm off for ever.
 */

export const WATCHING_OUTPUT = 'Watching';

const watched = ({ schedule, timezone, clusters }: Config): string =>
  digest([schedule ?? '', timezone ?? '', ...clusters.map(({ name }) => name).sort()]);

export function watchingRecord({ config, watchingSince }: StackInput): string {
  return `${watched(config)} since ${new Date(watchingSince).toISOString()}`;
}

export function watchingSince(config: Config, record: string | undefined, now: number): number {
  const [what, time = ''] = record?.split(' since ') ?? [];
  return (what === watched(config) && Date.parse(time)) || now;
}
