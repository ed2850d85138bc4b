import { Command } from 'commander';
import * as z from 'zod';
import { systemClock } from '../../base/clock.ts';
import { parseDuration } from '../../base/duration.ts';
import { UsageError } from '../../base/errors.ts';
import { oneLine } from '../../base/one-line.ts';
import { pauseAll, pauseCluster, resumeAll, resumeCluster } from '../../engine/coordination/pause.ts';
import type { Cluster } from '../../kubernetes/client/client.ts';
import { checkIdentity } from '../../run/preflight/identity.ts';
import type { Store } from '../../store/store.ts';
import { onDemand } from '../on-demand.ts';
import { type ClusterOptions, configIfAny, effectiveConfig, withClusterOptions } from '../options/cluster.ts';
import { chosenStack, namesStack, type StackOptions, stackStore } from '../options/stack.ts';
import { chosenStore } from '../options/store.ts';

const HELP = `
With --cluster, --kubeconfig or --context, the flag is kept in that cluster and binds everyone who runs there.
With none of them it is kept in the store and needs no cluster access: in the terminal's store, and in the
deployed stack's too if the configuration has a schedule or --stack or --region is given.

Examples:
  seatrial pause --reason "year-end freeze" --until 2027-01-04
  seatrial pause --cluster staging --until 48h
  seatrial resume --cluster staging`;

type PauseOptions = ClusterOptions & StackOptions & { store?: string; until?: string; reason?: string };

/** A date or a time with no offset is this machine's local time. */
export function parseUntil(text: string, now: number): string {
  const dateTime = z.iso.date().safeParse(text).success ? `${text}T00:00` : text.replace(' ', 'T');
  const isTime = z.iso.datetime({ local: true, offset: true }).safeParse(dateTime).success;
  const until = isTime ? Date.parse(dateTime) : now + (parseDuration(text) ?? Number.NaN);
  if (Number.isNaN(new Date(until).getTime())) {
    throw new UsageError(
      `--until takes a date (2027-01-04), a time (2027-01-04T09:00) or a duration (48h), not ${JSON.stringify(text)}`,
    );
  }
  if (until <= now) throw new UsageError(`--until ${text} is not in the future`);
  return new Date(until).toISOString();
}

interface Change {
  inCluster(cluster: Cluster, name: string): Promise<string>;
  inStore(store: Store): Promise<string>;
}

async function changeCluster(options: PauseOptions, change: Change): Promise<void> {
  const { openConnections } = await onDemand.connections();
  const connections = openConnections(systemClock);
  try {
    for (const config of (await effectiveConfig(options, undefined, 'none')).clusters) {
      const cluster = await connections.connect(config);
      await checkIdentity(cluster, config);
      console.log(oneLine(await change.inCluster(cluster, config.name)));
    }
  } finally {
    await connections.close();
  }
}

async function changeStores(options: PauseOptions, change: Change): Promise<void> {
  const config = await configIfAny(options, undefined);
  const changeIn = async (store: Store): Promise<void> => console.log(oneLine(await change.inStore(store)));
  await changeIn(await chosenStore(options.store, config));
  const isScheduled = options.store === undefined && config?.schedule !== undefined;
  if (isScheduled || namesStack(options)) await changeIn(await stackStore(await chosenStack(options, undefined)));
}

function command(name: string, changeFor: (options: PauseOptions) => Change): Command {
  return withClusterOptions(new Command(name))
    .option('--store <location>', 'only the runs that use this store')
    .option('--stack <name>', "the deployed stack (default: the configuration's stack.name)")
    .option('--region <region>', "its region (default: the configuration's stack.region, else the AWS profile's)")
    .addHelpText('after', HELP)
    .action((options: PauseOptions) => {
      const isForOne = (options.cluster ?? options.kubeconfig ?? options.context) !== undefined;
      return (isForOne ? changeCluster : changeStores)(options, changeFor(options));
    });
}

export function pauseCommand(): Command {
  const pausing = ({ until: given, reason }: PauseOptions): Change => {
    const pause = { until: given === undefined ? undefined : parseUntil(given, systemClock.now()), reason };
    const told = `are paused until ${pause.until ?? 'seatrial resume'}. Those in flight stop within a minute, and clean up.`;
    return {
      inCluster: (cluster, name) => pauseCluster(cluster, pause).then(() => `Runs on ${name} ${told}`),
      inStore: (store) => pauseAll(store, pause).then(() => `Runs that use ${store.locate('')} ${told}`),
    };
  };
  return command('pause', pausing)
    .description('stop runs, those in flight included, on one cluster or on all')
    .option('--until <when>', 'a date, a time or a duration (default: until resumed)')
    .option('--reason <text>', 'shown in the result of each run that is skipped');
}

export function resumeCommand(): Command {
  const told = (wasPaused: boolean): string => (wasPaused ? 'are no longer paused.' : 'were not paused there.');
  const resuming = (): Change => ({
    inCluster: async (cluster, name) => `Runs on ${name} ${told(await resumeCluster(cluster))}`,
    inStore: async (store) => `Runs that use ${store.locate('')} ${told(await resumeAll(store))}`,
  });
  return command('resume', resuming).description('undo a pause');
}
