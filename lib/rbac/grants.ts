import { UsageError } from '../base/errors.ts';
import type { ClusterConfig } from '../config/config.ts';
import { findScenario } from '../config/find.ts';
import { HEARTBEAT } from '../engine/coordination/leases.ts';
import type { Allowance } from '../engine/trial/allowances.ts';
import {
  type Catalogue,
  type Configured,
  missingAllowances,
  type Permission,
  type PodSecurity,
  podSecurityOf,
  type Scenario,
} from '../engine/trial/scenario.ts';
import {
  DAEMON_SETS,
  DEPLOYMENTS,
  EVENTS,
  LEASES,
  MUTATING_WEBHOOKS,
  NAMESPACES,
  NODES,
  PODS,
  type Resource,
  SECRETS,
  VALIDATING_WEBHOOKS,
} from '../kubernetes/objects/kinds.ts';
import { SYSTEM_NAMESPACE } from '../kubernetes/objects/ownership.ts';
import {
  ACCESS_NAME,
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  ROLE_BINDINGS,
  RUN_ROLE,
} from '../kubernetes/objects/rbac.ts';
import { usualScenarios } from '../scenarios/catalogue.ts';
import { K3K_CLUSTERS, partName } from '../scenarios/k3k-restart/objects.ts';

/** One verb that RBAC must allow. `seatrial rbac` prints these, and `seatrial doctor` asks about them. */
export interface Grant {
  /** `run` is each run's own namespace. */
  where: 'cluster' | 'run' | { namespace: string };
  group: string;
  /** Such as `pods` or `pods/log`. */
  resource: string;
  verb: string;
  /** Only the object of this name. */
  name?: string | undefined;
}

/** A k3k cluster that the configuration names, by the names of its parts on the host. */
export interface K3kSite {
  namespace: string;
  agents: string;
  servers: string;
  kubeconfig: string;
}

/** All that the chosen scenarios need in one cluster. */
export interface Access {
  scenarios: Scenario[];
  /** Those that are allowed and that a chosen scenario uses. Any other grants nothing. */
  allow: Allowance[];
  nodes: string | undefined;
  /** The levels that a run's namespace may enforce. */
  podSecurity: PodSecurity[];
  priorityClass: string | undefined;
  k3kSites: K3kSite[];
  grants: Grant[];
}

function grant(where: Grant['where'], { group, plural }: Resource, verbs: string[], name?: string): Grant[] {
  return verbs.map((verb) => ({ where, group, resource: plural, verb, name }));
}

const below = (resource: Resource, subresource: string | undefined): Resource =>
  subresource ? { ...resource, plural: `${resource.plural}/${subresource}` } : resource;

const SYSTEM = { namespace: SYSTEM_NAMESPACE };
const ADD_ONS = { namespace: 'kube-system' };

/** For the engine, the guards, pause, the sweeper and the doctor, whatever the scenario. */
const ENGINE_GRANTS: Grant[] = [
  ...grant('cluster', NAMESPACES, ['get', 'list', 'watch', 'create', 'delete']),
  ...grant('cluster', NODES, ['get', 'list']),
  ...grant('cluster', PODS, ['get', 'list', 'watch', 'create', 'delete']),
  // RBAC cannot tie a create to a name.
  ...grant('cluster', LEASES, ['create']),
  ...grant('cluster', LEASES, ['get', 'patch'], HEARTBEAT),
  ...grant(SYSTEM, LEASES, ['get', 'patch', 'delete']),
  ...[DAEMON_SETS, DEPLOYMENTS].flatMap((each) => grant(ADD_ONS, each, ['list'])),
  ...[MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS].flatMap((each) => grant('cluster', each, ['list'])),
  ...grant('run', EVENTS, ['list']),
  ...grant('run', below(PODS, 'log'), ['get']),
];

/** How a run comes by the grants in its own namespace. An identity that has those everywhere can do without. */
export const RUN_ROLE_GRANTS: Grant[] = [
  ...grant('cluster', CLUSTER_ROLE_BINDINGS, ['get'], ACCESS_NAME),
  ...grant('cluster', CLUSTER_ROLES, ['bind'], RUN_ROLE),
  ...grant('cluster', ROLE_BINDINGS, ['create']),
  ...grant('cluster', ROLE_BINDINGS, ['get'], RUN_ROLE),
];

const CONFIDENTIAL = /^(secrets|configmaps|pods\/(log|exec|attach|portforward))$/;

function grantsFor({ resource, subresource, verbs, namespace, inRunOnly }: Permission): Grant[] {
  const target = below(resource, subresource);
  // The client reads an object back when its name is taken, and when a delete meets a conflict.
  const readsBack = !subresource && verbs.some((verb) => verb === 'create' || verb === 'delete');
  return (readsBack ? [...verbs, 'get'] : verbs).flatMap((verb) => {
    if (namespace) return grant({ namespace }, target, [verb]);
    // The first objects of a run are created before the authorizer need have seen the run's binding.
    const isPlainCreate = verb === 'create' && !subresource && !inRunOnly;
    return grant(CONFIDENTIAL.test(target.plural) && !isPlainCreate ? 'run' : 'cluster', target, [verb]);
  });
}

function pullSecretGrants(names: string[] = []): Grant[] {
  if (names.length === 0) return [];
  const originals = names.flatMap((name) => grant(SYSTEM, SECRETS, ['get'], name));
  return [...originals, ...grantsFor({ resource: SECRETS, verbs: ['create'] })];
}

/** The parameter `cluster` of a k3k scenario leads it out of its own namespace. */
function k3kSitesOf({ name, needs }: Scenario, { params }: ClusterConfig): K3kSite[] {
  const [namespace, cluster] = String(params[name]?.cluster ?? '').split('/');
  if (!namespace || !cluster || !needs?.permissions?.some(({ resource }) => resource === K3K_CLUSTERS)) return [];
  const part = (which: Parameters<typeof partName>[1]): string => partName(cluster, which);
  return [{ namespace, agents: part('kubelet'), servers: part('server'), kubeconfig: part('kubeconfig') }];
}

function k3kGrants({ namespace, kubeconfig }: K3kSite): Grant[] {
  return [
    ...grant({ namespace }, SECRETS, ['get'], kubeconfig),
    ...grant({ namespace }, below(PODS, 'portforward'), ['get', 'create']),
  ];
}

function distinct<T>(values: T[]): T[] {
  return [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];
}

function chosenScenarios(catalogue: Catalogue, cluster: ClusterConfig, names: string[]): Scenario[] {
  const { allow } = cluster;
  const find = (name: string): Scenario => findScenario(catalogue, name);
  const named = [...new Set(names)].map(find);
  for (const scenario of named) {
    const missing = missingAllowances(scenario, allow);
    if (missing.length > 0) throw new UsageError(`${scenario.name} needs --allow ${missing.join(',')}`);
  }
  if (named.length > 0) return named;
  // Observers too: they are started by name or by an upgrade, as the same identity.
  const usual = usualScenarios(catalogue, cluster);
  return catalogue.filter(
    (each) => (each.observer || usual.includes(each)) && missingAllowances(each, allow).length === 0,
  );
}

/** With no names: the configured scenarios, else the default run; and the observers. */
export function accessFor(catalogue: Catalogue, cluster: ClusterConfig, names: string[] = []): Access {
  const scenarios = chosenScenarios(catalogue, cluster, names);
  const used = scenarios.flatMap(({ needs }) => [...(needs?.allow ?? []), ...(needs?.optional ?? [])]);
  const allow = distinct(cluster.allow.filter((allowance) => used.includes(allowance)));
  const permissions = scenarios
    .flatMap(({ needs }) => needs?.permissions ?? [])
    .filter(({ allowance }) => !allowance || allow.includes(allowance));
  const means: Configured = { allows: (each) => allow.includes(each), hasHook: (name) => name in cluster.hooks };
  const levels = scenarios
    .map((scenario) => podSecurityOf(scenario, means))
    .filter((level) => level !== 'privileged' || allow.includes('privileged'));
  const k3kSites = distinct(scenarios.flatMap((scenario) => k3kSitesOf(scenario, cluster)));
  return {
    ...{ scenarios, allow, k3kSites },
    nodes: cluster.nodes,
    podSecurity: distinct<PodSecurity>(['restricted', ...levels]),
    priorityClass: cluster.pods?.priorityClassName,
    grants: distinct([
      ...ENGINE_GRANTS,
      ...permissions.flatMap(grantsFor),
      ...pullSecretGrants(cluster.pods?.pullSecrets),
      ...k3kSites.flatMap(k3kGrants),
    ]),
  };
}

export function usesK3k({ grants }: Access): boolean {
  return grants.some(({ group }) => group === K3K_CLUSTERS.group);
}

export function mayDrain({ allow }: Access): boolean {
  return allow.includes('drain') || allow.includes('remove-node');
}
