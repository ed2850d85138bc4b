// Objects with the fields, and so the sizes, of those in a production cluster on EKS.
import { hash as digest } from 'node:crypto';

const BORN = '2026-01-05T04:00:00Z';
const hex = (seed: string, length = 64) => digest('sha256', seed).slice(0, length);
const uidOf = (seed: string) => hex(seed, 32).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const times = <T>(count: number, make: (index: number) => T) => Array.from({ length: count }, (_, at) => make(at));
const REGISTRY = '111122223333.dkr.ecr.eu-west-1.amazonaws.com';

function fieldsOf(value) {
  if (typeof value !== 'object' || value === null) return {};
  const keyed = Array.isArray(value)
    ? value.flatMap((item) => (item.name || item.type ? [[`k:{"name":"${item.name ?? item.type}"}`, item]] : []))
    : Object.entries(value).map(([key, each]) => [`f:${key}`, each]);
  return Object.fromEntries(keyed.map(([key, each]) => [key, fieldsOf(each)]));
}

const managers = new Map<string, object[]>();

/** Worked out for the first object of each kind, since the others have the same fields. */
function managed(object) {
  const { apiVersion, kind, metadata, spec, status } = object;
  const entry = (manager: string, fields: object) => {
    return { manager, operation: 'Update', apiVersion, time: BORN, fieldsType: 'FieldsV1', fieldsV1: fieldsOf(fields) };
  };
  if (!managers.has(kind)) {
    const { labels, annotations, ownerReferences } = metadata;
    const own = entry('kube-controller-manager', { metadata: { labels, annotations, ownerReferences }, spec });
    managers.set(kind, [own, ...(status ? [{ ...entry('kubelet', { status }), subresource: 'status' }] : [])]);
  }
  metadata.managedFields = managers.get(kind);
  return object;
}

const identity = (name: string, namespace?: string) => {
  return { name, namespace, uid: uidOf(`${namespace}/${name}`), creationTimestamp: BORN };
};

/** All of one length. */
const addressOf = (index: number) =>
  `10.${[10_000, 100, 1].map((unit) => 100 + (Math.floor(index / unit) % 100)).join('.')}`;
export const nodeName = (index: number) => `ip-${addressOf(index).replaceAll('.', '-')}.eu-west-1.compute.internal`;

const IMAGES = times(30, (index) => ({
  names: [`@sha256:${hex(`${index}`)}`, `:v1.${index}.0`].map((tag) => `${REGISTRY}/team/service-${index}${tag}`),
  sizeBytes: 90_000_000 + index,
}));

export function nodeOf(index: number, name = nodeName(index), heartbeat = BORN) {
  const [zone, instance] = [`eu-west-1${'abc'[index % 3]}`, `i-${hex(name, 17)}`];
  const resources = { cpu: '15890m', 'ephemeral-storage': '95491281146', memory: '61712132Ki', pods: '234' };
  const condition = (type: string, status: string, reason: string) => {
    const message = `kubelet is posting ${type} status`;
    return { type, status, reason, message, lastHeartbeatTime: heartbeat, lastTransitionTime: BORN };
  };
  const inBoth = (key: string, value: string) => ({ [`beta.${key}`]: value, [key]: value });
  return managed({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: {
      ...identity(name),
      labels: {
        ...inBoth('kubernetes.io/arch', 'amd64'),
        ...inBoth('kubernetes.io/os', 'linux'),
        'beta.kubernetes.io/instance-type': 'm6i.4xlarge',
        'node.kubernetes.io/instance-type': 'm6i.4xlarge',
        'eks.amazonaws.com/capacityType': 'ON_DEMAND',
        'eks.amazonaws.com/nodegroup': `workers-${index % 20}`,
        'eks.amazonaws.com/nodegroup-image': 'ami-0123456789abcdef0',
        'eks.amazonaws.com/sourceLaunchTemplateId': `lt-${hex(`${index % 20}`, 17)}`,
        'eks.amazonaws.com/sourceLaunchTemplateVersion': '7',
        'failure-domain.beta.kubernetes.io/region': 'eu-west-1',
        'failure-domain.beta.kubernetes.io/zone': zone,
        'k8s.io/cloud-provider-aws': hex('cluster', 32),
        'kubernetes.io/hostname': name,
        'topology.ebs.csi.aws.com/zone': zone,
        'topology.kubernetes.io/region': 'eu-west-1',
        'topology.kubernetes.io/zone': zone,
      },
      annotations: {
        'alpha.kubernetes.io/provided-node-ip': addressOf(index),
        'csi.volume.kubernetes.io/nodeid': JSON.stringify({ 'ebs.csi.aws.com': instance }),
        'node.alpha.kubernetes.io/ttl': '300',
        'volumes.kubernetes.io/controller-managed-attach-detach': 'true',
      },
    },
    // The taint keeps real pods off a node that has no kubelet.
    spec: { providerID: `bench:///${zone}/${instance}`, taints: [{ key: 'simulated', effect: 'NoSchedule' }] },
    status: {
      capacity: resources,
      allocatable: resources,
      conditions: [
        ...['Memory', 'Disk', 'PID'].map((what) => condition(`${what}Pressure`, 'False', `KubeletHasEnough${what}`)),
        condition('Ready', 'True', 'KubeletReady'),
      ],
      addresses: ['InternalDNS', 'Hostname'].map((type) => ({ type, address: name })),
      daemonEndpoints: { kubeletEndpoint: { Port: 10250 } },
      nodeInfo: {
        machineID: hex(instance, 32),
        systemUUID: uidOf(instance),
        bootID: uidOf(`boot ${name}`),
        kernelVersion: '6.12.40-64.114.amzn2023.x86_64',
        osImage: 'Amazon Linux 2023.8.20250915',
        containerRuntimeVersion: 'containerd://2.1.4',
        kubeletVersion: 'v1.34.1-eks-113cf36',
        kubeProxyVersion: '',
        operatingSystem: 'linux',
        architecture: 'amd64',
      },
      images: IMAGES,
    },
  });
}

export function leaseOf(name: string) {
  const owner = { apiVersion: 'v1', kind: 'Node', name, uid: identity(name).uid };
  return managed({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { ...identity(name, 'kube-node-lease'), ownerReferences: [owner] },
    spec: { holderIdentity: name, leaseDurationSeconds: 40, renewTime: new Date().toISOString().replace('Z', '000Z') },
  });
}

export interface App {
  namespace: string;
  name: string;
  kind: 'Deployment' | 'DaemonSet';
}

const selectorOf = ({ name }: App) => ({ 'app.kubernetes.io/name': name, 'app.kubernetes.io/instance': name });
const MOUNT = { name: 'kube-api-access', readOnly: true, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' };
const probe = { httpGet: { path: '/healthz', port: 8080, scheme: 'HTTP' }, periodSeconds: 10, failureThreshold: 3 };

function templateOf(app: App) {
  const container = (name: string, image: string, variables: number) => ({
    name,
    image: `${REGISTRY}/${image}`,
    ports: [{ name: 'http', containerPort: 8080, protocol: 'TCP' }],
    env: times(variables, (index) => ({ name: `SETTING_NUMBER_${index}`, value: `https://${app.name}.internal` })),
    resources: { limits: { memory: '512Mi' }, requests: { cpu: '100m', memory: '256Mi' } },
    volumeMounts: [MOUNT],
    livenessProbe: probe,
    readinessProbe: probe,
    terminationMessagePath: '/dev/termination-log',
    imagePullPolicy: 'IfNotPresent',
  });
  return {
    metadata: {
      labels: { ...selectorOf(app), 'app.kubernetes.io/version': '1.42.0', team: app.namespace },
      annotations: { 'checksum/config': hex(app.name), 'prometheus.io/scrape': 'true' },
    },
    spec: {
      containers: [container('app', `team/${app.name}:v1.42.0`, 10), container('proxy', 'mesh/proxy:v2.8.1', 3)],
      volumes: [{ name: MOUNT.name, projected: { sources: [{ serviceAccountToken: { path: 'token' } }] } }],
      serviceAccountName: 'default',
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      tolerations: ['not-ready', 'unreachable'].map((why) => ({
        key: `node.kubernetes.io/${why}`,
        operator: 'Exists',
      })),
    },
  };
}

export type Stage = 'new' | 'bound' | 'creating' | 'starting' | 'ready' | 'unready' | 'evicted' | 'stopped';

export function podOf(app: App, serial: number, node: string, stage: Stage = 'ready', since = BORN) {
  const { metadata, spec } = templateOf(app);
  const hash = hex(app.name, 10);
  const isDaemon = app.kind === 'DaemonSet';
  const owner = isDaemon ? { kind: app.kind, name: app.name } : { kind: 'ReplicaSet', name: `${app.name}-${hash}` };
  const name = `${owner.name}-${serial.toString(36).padStart(5, '0')}`;
  const [isReady, isLeaving] = [['ready', 'evicted'].includes(stage), ['evicted', 'stopped'].includes(stage)];
  const condition = (type: string, holds = true) => {
    return { type, status: holds ? 'True' : 'False', lastProbeTime: null, lastTransitionTime: since };
  };
  const stateOf = {
    creating: { waiting: { reason: 'ContainerCreating' } },
    stopped: { terminated: { exitCode: 0, reason: 'Completed', startedAt: BORN, finishedAt: since } },
  };
  const started = {
    phase: { creating: 'Pending', stopped: 'Succeeded' }[stage] ?? 'Running',
    conditions: [
      ...(isLeaving ? [{ ...condition('DisruptionTarget'), reason: 'EvictionByEvictionAPI' }] : []),
      ...['PodReadyToStartContainers', 'Initialized'].map((type) => condition(type)),
      ...['Ready', 'ContainersReady'].map((type) => condition(type, isReady)),
      condition('PodScheduled'),
    ],
    podIP: addressOf(serial),
    podIPs: [{ ip: addressOf(serial) }],
    startTime: since,
    qosClass: 'Burstable',
    containerStatuses: spec.containers.map(({ name: container, image, resources }) => ({
      name: container,
      state: stateOf[stage] ?? { running: { startedAt: since } },
      lastState: {},
      ready: isReady,
      restartCount: 0,
      image,
      imageID: `${image}@sha256:${hash.repeat(6)}`,
      ...(stage !== 'creating' && { containerID: `containerd://${hex(name + container)}` }),
      resources,
      volumeMounts: [MOUNT],
    })),
  };
  const waiting = { new: { phase: 'Pending' }, bound: { phase: 'Pending', conditions: [condition('PodScheduled')] } };
  return managed({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      ...identity(name, app.namespace),
      ...(isLeaving && { deletionTimestamp: since, deletionGracePeriodSeconds: 30 }),
      labels: { ...metadata.labels, [isDaemon ? 'controller-revision-hash' : 'pod-template-hash']: hash },
      annotations: metadata.annotations,
      ownerReferences: [{ apiVersion: 'apps/v1', ...owner, uid: uidOf(owner.name), controller: true }],
    },
    spec: { ...spec, nodeName: stage === 'new' ? undefined : node },
    status: waiting[stage] ?? started,
  });
}

export function deploymentOf(app: App, replicas: number, ready: number) {
  const conditions = ['Available', 'Progressing'].map((type) => ({ type, status: 'True', lastTransitionTime: BORN }));
  const counts = { replicas, updatedReplicas: replicas, readyReplicas: ready, availableReplicas: ready };
  return managed({
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { ...identity(app.name, app.namespace), generation: 1, labels: selectorOf(app) },
    spec: { replicas, selector: { matchLabels: selectorOf(app) }, template: templateOf(app) },
    status: { observedGeneration: 1, ...counts, conditions },
  });
}

export function budgetOf(app: App, replicas: number, ready: number) {
  const desiredHealthy = replicas - 1;
  const disruptionsAllowed = Math.max(0, ready - desiredHealthy);
  const conditions = [{ type: 'DisruptionAllowed', status: disruptionsAllowed ? 'True' : 'False' }];
  const counts = { currentHealthy: ready, desiredHealthy, disruptionsAllowed, expectedPods: replicas };
  return managed({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: { ...identity(`${app.name}-budget`, app.namespace), generation: 1, labels: selectorOf(app) },
    spec: { maxUnavailable: 1, selector: { matchLabels: selectorOf(app) } },
    status: { observedGeneration: 1, ...counts, conditions },
  });
}
