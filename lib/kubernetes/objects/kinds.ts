import type * as k8s from '@kubernetes/client-node';

/** The client's model types as they are on the wire, where times are strings. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export interface Metadata extends Wire<k8s.V1ObjectMeta> {
  name: string;
  uid: string;
  resourceVersion: string;
}

/** An object as a server returned it. */
export interface KubeObject {
  kind?: string;
  metadata: Metadata;
}

type Served<Model> = Omit<Wire<Model>, 'metadata'> & KubeObject;

/** An object to be created. */
export type Manifest<T extends KubeObject> = Omit<T, 'metadata' | 'status'> & {
  metadata: Wire<k8s.V1ObjectMeta> & { name: string };
};

export type Pod = Served<k8s.V1Pod>;
export type PodSpec = Wire<k8s.V1PodSpec>;
export type Container = Wire<k8s.V1Container>;
export type Node = Served<k8s.V1Node>;
export type Namespace = Served<k8s.V1Namespace>;
export type Event = Served<k8s.CoreV1Event>;
export type Service = Served<k8s.V1Service>;
export type Secret = Served<k8s.V1Secret>;
export type ReplicationController = Served<k8s.V1ReplicationController>;
export type Budget = Served<k8s.V1PodDisruptionBudget>;
export type Lease = Served<k8s.V1Lease>;
export type DaemonSet = Served<k8s.V1DaemonSet>;
export type Deployment = Served<k8s.V1Deployment>;
export type StatefulSet = Served<k8s.V1StatefulSet>;
export type Job = Served<k8s.V1Job>;
export type WebhookConfiguration = Served<k8s.V1ValidatingWebhookConfiguration>;

export interface Resource<T extends KubeObject = KubeObject> {
  kind: string;
  group: string;
  /** Best first. With more than one, discovery chooses. */
  versions: string[];
  plural: string;
  /** Never set: it ties the object's type to the resource. */
  readonly type?: T;
}

export function resource<T extends KubeObject>(kind: string, name: string, versions = ['v1']): Resource<T> {
  const [plural = name, ...group] = name.split('.');
  return { kind, group: group.join('.'), versions, plural };
}

export const PODS = resource<Pod>('Pod', 'pods');
export const NODES = resource<Node>('Node', 'nodes');
export const NAMESPACES = resource<Namespace>('Namespace', 'namespaces');
export const EVENTS = resource<Event>('Event', 'events');
export const SERVICES = resource<Service>('Service', 'services');
export const SECRETS = resource<Secret>('Secret', 'secrets');
export const REPLICATION_CONTROLLERS = resource<ReplicationController>(
  'ReplicationController',
  'replicationcontrollers',
);
export const BUDGETS = resource<Budget>('PodDisruptionBudget', 'poddisruptionbudgets.policy', ['v1', 'v1beta1']);
export const LEASES = resource<Lease>('Lease', 'leases.coordination.k8s.io');
export const DAEMON_SETS = resource<DaemonSet>('DaemonSet', 'daemonsets.apps');
export const DEPLOYMENTS = resource<Deployment>('Deployment', 'deployments.apps');
export const STATEFUL_SETS = resource<StatefulSet>('StatefulSet', 'statefulsets.apps');
export const REPLICA_SETS = resource<Served<k8s.V1ReplicaSet>>('ReplicaSet', 'replicasets.apps');
export const JOBS = resource<Job>('Job', 'jobs.batch');
export const VALIDATING_WEBHOOKS = resource<WebhookConfiguration>(
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations.admissionregistration.k8s.io',
);
export const MUTATING_WEBHOOKS = resource<WebhookConfiguration>(
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations.admissionregistration.k8s.io',
);
