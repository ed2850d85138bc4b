import { messageOf, Trouble } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { some } from '../base/wording.ts';
import { cleanupTimeoutOf } from '../config/cleanup-timeout.ts';
import type { ClusterConfig } from '../config/config.ts';
import { findTraces } from '../engine/clean-up/survey.ts';
import { removeNamespace } from '../engine/clean-up/undo.ts';
import { wasRefused } from '../kubernetes/client/answers.ts';
import type { Cluster } from '../kubernetes/client/client.ts';
import { NAMESPACES, type Resource } from '../kubernetes/objects/kinds.ts';
import { MANAGED_BY, NAMESPACE_PREFIX, SYSTEM_NAMESPACE, selectorOf } from '../kubernetes/objects/ownership.ts';
import {
  ACCESS_NAME,
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  POLICIES,
  POLICY_BINDINGS,
  ROLE_BINDINGS,
  ROLES,
  RUN_ROLE,
} from '../kubernetes/objects/rbac.ts';
import { qualifiedName, type Target, targetOf } from '../kubernetes/objects/target.ts';
import { isAllowed } from '../rbac/access-review.ts';
import { checkIdentity } from '../run/preflight/identity.ts';
import type { Dependencies } from '../run/task.ts';
import { sweep } from './tasks.ts';

export interface UninstallOptions {
  /** Ends runs that are alive. */
  force?: boolean | undefined;
  dryRun?: boolean | undefined;
}

export interface Uninstalled {
  /** In a dry run, what would be. */
  removed: string[];
  /** What is still there, and why. */
  leftovers: string[];
}

interface Installed {
  resource: Resource;
  target: Target;
}

const RIGHTS = [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, CLUSTER_ROLES, ROLES];
const CONFINEMENT = [POLICY_BINDINGS, POLICIES];
const OURS = { labelSelector: selectorOf(MANAGED_BY) };
const AS_ADMINISTRATOR = { remedy: "Uninstall as an administrator: Seatrial's own identity cannot remove its rights." };

const describe = ({ resource, target }: Installed): string => `${resource.kind} ${qualifiedName(target)}`;

async function ourNamespaces(cluster: Cluster): Promise<string[]> {
  const { items } = await cluster.list(NAMESPACES, OURS);
  return items.map(({ metadata }) => metadata.name).filter((name) => name.startsWith(NAMESPACE_PREFIX));
}

/** By label and name both. What is in a namespace of ours goes with it. */
async function installed(cluster: Cluster, resources: Resource[], namespaces: string[]): Promise<Installed[]> {
  const found: Installed[] = [];
  for (const resource of resources) {
    if (!(await cluster.discover(resource))) continue;
    const { items } = await cluster.list(resource, OURS).catch((error: unknown) => {
      throw wasRefused(error, 403) ? new Trouble(error.message, AS_ADMINISTRATOR) : error;
    });
    const targets = items
      .map(targetOf)
      .filter(({ name, namespace = '' }) => [ACCESS_NAME, RUN_ROLE].includes(name) && !namespaces.includes(namespace));
    found.push(...targets.map((target) => ({ resource, target })));
  }
  return found;
}

/** Before anything is touched, so that it does not stop halfway. */
async function checkMayDelete(cluster: Cluster, objects: Installed[]): Promise<void> {
  for (const each of objects) {
    const [{ group, plural }, { namespace, name }] = [each.resource, each.target];
    const where = namespace ? { namespace } : 'cluster';
    if (await isAllowed(cluster, { where, group, resource: plural, verb: 'delete', name })) continue;
    throw new Trouble(`this identity may not delete ${describe(each)}`, AS_ADMINISTRATOR);
  }
}

async function sweepRuns(
  dependencies: Dependencies,
  config: ClusterConfig,
  options: UninstallOptions,
): Promise<Uninstalled> {
  const { clusters } = await sweep(dependencies, { ...options, evenRetained: true }, [config]);
  const runs = clusters.flatMap((each) => each.runs);
  const swept = runs.filter(({ state }) => state === 'removed' || state === 'dead');
  const unswept = runs.filter((run) => !swept.includes(run));
  return {
    removed: swept.flatMap(({ namespace, scenario, cordons }) => [
      ...cordons.map((node) => `the cordon of node ${node}`),
      `the run in namespace ${namespace}${scenario ? ` (${scenario})` : ''}`,
    ]),
    leftovers: [
      ...clusters.flatMap(({ error }) => error ?? []),
      ...unswept.flatMap(({ namespace, state, leftovers }) =>
        leftovers.length > 0 ? leftovers : `the run in namespace ${namespace} is ${state}`,
      ),
    ],
  };
}

/**
 * Removes every trace of Seatrial from a cluster. It stops at the first stage that leaves something, so the sweeper
 * keeps its rights while a run is stuck, and the policy stays for as long as any right does. Safe to repeat.
 */
export async function uninstall(
  dependencies: Dependencies,
  config: ClusterConfig,
  options: UninstallOptions,
): Promise<Uninstalled> {
  const { clock } = dependencies;
  const cluster = await dependencies.connect(config);
  await checkIdentity(cluster, config);
  const namespaces = await ourNamespaces(cluster);
  const rights = await installed(cluster, RIGHTS, namespaces);
  const confinement = await installed(cluster, CONFINEMENT, namespaces);
  await checkMayDelete(cluster, [...rights, ...confinement]);

  const traces = await findTraces(cluster);
  const alive = traces.filter((trace) => trace.alive && !trace.keptBy);
  if (alive.length > 0 && !options.force) {
    const names = alive.map(({ namespace, trial }) => `${namespace}${trial ? ` (${trial.scenario})` : ''}`);
    throw new Trouble(`nothing was removed, since a run is alive in ${some(names)}`, {
      remedy: 'Wait for it to end, or end it with --force.',
    });
  }

  const outcome: Uninstalled = { removed: [], leftovers: [] };
  const remove = async (what: string, removal: () => Promise<void>): Promise<void> => {
    try {
      if (!options.dryRun) await removal();
      outcome.removed.push(what);
    } catch (error) {
      outcome.leftovers.push(`${what}: ${messageOf(error)}`);
    }
  };
  const removeObjects = async (objects: Installed[]): Promise<void> => {
    for (const each of objects) await remove(describe(each), () => cluster.delete(each.resource, each.target));
  };
  const removeRuns = async (): Promise<void> => {
    const { removed, leftovers } = await sweepRuns(dependencies, config, options);
    outcome.removed.push(...removed);
    outcome.leftovers.push(...leftovers);
  };
  const removeNamespaces = async (): Promise<unknown> => {
    const timeoutMs = cleanupTimeoutOf(dependencies.config);
    const told = (name: string): boolean => Boolean(options.dryRun) && traces.some((each) => each.namespace === name);
    const left = (await ourNamespaces(cluster)).filter((name) => !told(name));
    const label = (name: string): string =>
      `namespace ${name}${name === SYSTEM_NAMESPACE ? ', with the lock, any pause and any pull secrets' : ''}`;
    return together(
      left.map((namespace) =>
        remove(label(namespace), () => removeNamespace({ cluster, clock, namespace, timeoutMs })),
      ),
    );
  };

  const stages = [
    removeRuns,
    () => removeObjects(rights),
    // A run may have begun before its identity lost its rights.
    ...(options.dryRun ? [] : [removeRuns]),
    removeNamespaces,
    () => removeObjects(confinement),
  ];
  for (const stage of stages) if (outcome.leftovers.length === 0) await stage();

  const system = outcome.leftovers.length === 0 && (await cluster.get(NAMESPACES, { name: SYSTEM_NAMESPACE }));
  if (system && !namespaces.includes(SYSTEM_NAMESPACE)) {
    outcome.leftovers.push(`namespace ${SYSTEM_NAMESPACE} does not carry Seatrial's label, so it is left alone`);
  }
  return outcome;
}
