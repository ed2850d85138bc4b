import semver from 'semver';
import { parseDuration } from '../base/duration.ts';
import { UsageError } from '../base/errors.ts';
import type { ParamsByScenario } from '../config/config.ts';
import type { Scenario } from '../engine/scenario.ts';
import { DEFAULT_VERSION, minorOf, parseVersion } from '../lab/version.ts';

/** Where the lab starts when it is to end on the default version. */
export const PREVIOUS_VERSION = '1.33.4';
/** A kubelet renews its Lease every 10 s, and a hold must outlast that. */
const HOLD = '12s';

export interface VersionOptions {
  kubernetes?: string | undefined;
  upgradeTo?: string | undefined;
}

export interface DemoVersions {
  boot: string;
  /** Absent when there is nothing to upgrade to, or nothing that would watch. */
  upgradeTo?: string | undefined;
}

export const watchesUpgrade = ({ needs }: Scenario): boolean =>
  [...(needs?.allow ?? []), ...(needs?.optional ?? [])].includes('upgrade');

export const needsNfs = ({ params }: Scenario): boolean => 'serverImage' in params;

const canUpgrade = (from: string, to: string): boolean => semver.lt(from, to) && minorOf(to) - minorOf(from) <= 1;

/** `--kubernetes` is always the version that the lab boots, and that all but the upgrade scenarios run on. */
export function demoVersions(chosen: readonly Scenario[], options: VersionOptions): DemoVersions {
  const [asked, target] = [options.kubernetes, options.upgradeTo].map((each) =>
    each === undefined ? undefined : parseVersion(each),
  );
  if (!chosen.some(watchesUpgrade)) {
    if (target) throw new UsageError('--upgrade-to needs an upgrade scenario, such as daemonset-upgrade');
    return { boot: asked ?? DEFAULT_VERSION };
  }
  const [boot, upgradeTo] = [asked ?? PREVIOUS_VERSION, target ?? DEFAULT_VERSION];
  if (canUpgrade(boot, upgradeTo)) return { boot, upgradeTo };
  if (!target) return { boot };
  throw new UsageError(
    `${boot} cannot be upgraded to ${target}: give --kubernetes an older version, at most one minor back`,
  );
}

/** Observers run last, so most verdicts are about the version that the lab does not end on. */
export function whatRanWhere(chosen: readonly Scenario[], { boot, upgradeTo }: DemoVersions): string {
  if (!upgradeTo) return `Kubernetes ${boot}`;
  const upgrade = `the upgrade from ${boot} to ${upgradeTo}`;
  if (chosen.every(watchesUpgrade)) return upgrade;
  const observers = chosen.filter(watchesUpgrade).map(({ name }) => name);
  return `Kubernetes ${boot}, then ${upgrade} for ${observers.join(', ')}. For the others on ${upgradeTo}: --kubernetes ${upgradeTo}`;
}

/** Shorter holds, and the lab's own NFS server. `--set` still replaces them. */
export function demoParams(catalogue: readonly Scenario[], nfsImage: string): ParamsByScenario {
  const isLong = (hold = '0'): boolean => (parseDuration(hold) ?? 0) > (parseDuration(HOLD) ?? 0);
  return Object.fromEntries(
    catalogue.map((scenario) => [
      scenario.name,
      {
        ...(isLong(scenario.params.hold?.default) && { hold: HOLD }),
        ...(needsNfs(scenario) && { serverImage: nfsImage }),
      },
    ]),
  );
}
