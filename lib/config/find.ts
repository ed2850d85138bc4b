import { UsageError } from '../base/errors.ts';
import { unknownChoice } from '../base/wording.ts';
import type { Catalogue, Scenario } from '../engine/trial/scenario.ts';
import type { ClusterConfig, Config } from './config.ts';

function findNamed<T extends { name: string }>(what: string, all: readonly T[], name: string): T {
  const found = all.find((each) => each.name === name);
  if (found) return found;
  const names = all.map((each) => each.name);
  throw new UsageError(unknownChoice(what, name, names));
}

export function findScenario(catalogue: Catalogue, name: string): Scenario {
  return findNamed('scenario', catalogue, name);
}

export function findCluster({ clusters }: Config, name: string): ClusterConfig {
  return findNamed('cluster', clusters, name);
}
