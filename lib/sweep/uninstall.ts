import { messageOf, Trouble } from '../base/errors.ts';
import { together } from '../base/together.ts';
import { some } from '../base/wording.ts';
import { cleanupTimeoutOf } from '../config/cleanup-timeout.ts';
import type { ClusterConfig } from '../config/config.ts';
import { removeNamespace } from '../engine/clean-up/removal.ts';
import { findTraces } from '../engine/clean-up/traces.ts';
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
import type { SweepOptions } from './cluster.ts';
import { sweep } from './tasks.ts';

export type UninstallOptions = Pick<SweepOptions, 'force' | 'dryRun'>;

export interface Uninstalled {
  cluster: string;
  dryRun: boolean;
  /** In a dry run, what would be. */
  removed: string[];
  /** What is still there, and why. */
  leftovers: string[];
}

interface Installed {
  resource: Resource;
  target: Target;
}

const RBAC_KINDS = [CLUSTER_ROLE_BINDINGS, ROLE_BINDINGS, CLUSTER_ROLES, ROLES];
const POLICY_KINDS = [POLICY_BINDINGS, POLICIES];
const OURS = { labelSelector: selectorOf(MANAGED_BY) };
const AS_ADMINISTRATOR = { remedy: "Uninstall as an administrator: Seatrial's own identity cannot delete its RBAC." };

const describe = ({ resource, target }: Installed): string => `${resource.kind} ${qualifiedName(target)}`;

async function ourNamespaces(cluster: Cluster): Promise<string[]> {
  const { items } = await cluster.list(NAMESPACES, OURS);
  return items.map(({ metadata }) => metadata.name).filter((name) => name.startsWith(NAMESPACE_PREFIX));
}

/** By label and name both. Objects in Seatrial's namespaces are deleted with them. */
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

/**
 * Removes Seatrial from a cluster. It stops at the first stage that leaves something, so the sweeper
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
  const rights = await installed(cluster, RBAC_KINDS, namespaces);
  const policies = await installed(cluster, POLICY_KINDS, namespaces);
  await checkMayDelete(cluster, [...rights, ...policies]);

  const traces = await findTraces(cluster);
  const alive = traces.filter((trace) => trace.alive && !trace.keptBy);
  if (alive.length > 0 && !options.force) {
    const names = alive.map(({ namespace, trial }) => `${namespace}${trial ? ` (${trial.scenario})` : ''}`);
    throw new Trouble(`nothing was removed, since a run is alive in ${some(names)}`, {
      remedy: 'Wait for it to end, or end it with --force.',
    });
  }

  const { dryRun = false } = options;
  const removed: string[] = [];
  const leftovers: string[] = [];
  const remove = async (what: string, removal: () => Promise<void>): Promise<void> => {
    try {
      if (!dryRun) await removal();
      removed.push(what);
    } catch (error) {
      leftovers.push(`${what}: ${messageOf(error)}`);
    }
  };
  const removeObjects = async (objects: Installed[]): Promise<void> => {
    for (const each of objects) await remove(describe(each), () => cluster.delete(each.resource, each.target));
  };
  const removeRuns = async (): Promise<void> => {
    const [swept] = (await sweep(dependencies, { ...options, evenRetained: true }, [config])).clusters;
    if (swept?.error) leftovers.push(swept.error);
    for (const { namespace, scenario, cordons, state, leftovers: stuck } of swept?.runs ?? []) {
      const run = `the run in namespace ${namespace}`;
      if (state === 'removed' || state === 'dead') {
        removed.push(...cordons.map((node) => `the cordon of node ${node}`), scenario ? `${run} (${scenario})` : run);
      } else leftovers.push(...(stuck.length > 0 ? stuck : [`${run} is ${state}`]));
    }
  };
  const removeNamespaces = async (): Promise<unknown> => {
    const timeoutMs = cleanupTimeoutOf(dependencies.config);
    const isListedAsRun = (name: string): boolean => dryRun && traces.some((each) => each.namespace === name);
    const left = (await ourNamespaces(cluster)).filter((name) => !isListedAsRun(name));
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
    ...(dryRun ? [] : [removeRuns]),
    removeNamespaces,
    () => removeObjects(policies),
  ];
  for (const stage of stages) if (leftovers.length === 0) await stage();

  const system = leftovers.length === 0 && (await cluster.get(NAMESPACES, { name: SYSTEM_NAMESPACE }));
  if (system && !namespaces.includes(SYSTEM_NAMESPACE)) {
    leftovers.push(`namespace ${SYSTEM_NAMESPACE} does not carry Seatrial's label, so it is left alone`);
  }
  return { cluster: config.name, dryRun, removed, leftovers };
}
