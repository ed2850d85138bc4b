export const IMAGE = 'lab.invalid/busybox:1';
export const MISSING_IMAGE = 'lab.invalid/missing:1';
/** A readiness gate lets a story decide when a pod is ready, and costs a small machine less than a probe. */
export const HEALTHY = 'example.com/healthy';

export const API_VERSIONS = {
  Deployment: 'apps/v1',
  StatefulSet: 'apps/v1',
  DaemonSet: 'apps/v1',
  ReplicaSet: 'apps/v1',
  Job: 'batch/v1',
  PodDisruptionBudget: 'policy/v1',
  Rollout: 'argoproj.io/v1alpha1',
  Database: 'example.com/v1alpha1',
};

const objectOf = (kind, metadata, spec) => ({ apiVersion: API_VERSIONS[kind] ?? 'v1', kind, metadata, spec });
const maxDowntime = (ms) => ({ 'seatrial.dev/max-downtime': `${ms / 1000}s` });

/** The label of the nodes on which a DaemonSet runs. */
export const poolOf = ({ namespace, name }) => `example.com/${namespace}-${name}`;

function commandOf({ kind, exitCode, runMs }) {
  if (kind === 'Job') return `sleep ${Math.ceil(runMs / 1000)}; exit ${exitCode}`;
  return `test -e /state/broken && exit 1; trap 'exit ${exitCode}' TERM; trap 'exit 1' USR1; sleep 86400 & wait`;
}

export function templateOf(story, workload, { version, image } = { version: 1, image: IMAGE }) {
  const { kind, name, budget, sharesBudgetOf, maxDowntime: accepted } = workload;
  const tier = budget?.partner ? name : sharesBudgetOf;
  const container = {
    name: 'main',
    image,
    imagePullPolicy: 'Never',
    command: ['sh', '-c', commandOf(workload)],
    volumeMounts: [{ name: 'state', mountPath: '/state' }],
  };
  return {
    metadata: {
      labels: { app: name, team: workload.isGuarded ? story.prefix : 'other', ...(tier && { tier }) },
      annotations: { 'example.com/version': `${version}`, ...(accepted?.on === 'pods' && maxDowntime(accepted.ms)) },
    },
    spec: {
      containers: [container],
      volumes: [{ name: 'state', emptyDir: {} }],
      restartPolicy: kind === 'Job' ? 'Never' : 'Always',
      terminationGracePeriodSeconds: 10,
      automountServiceAccountToken: false,
      readinessGates: kind === 'Job' ? undefined : [{ conditionType: HEALTHY }],
      nodeSelector: kind === 'DaemonSet' ? { [poolOf(workload)]: 'true' } : undefined,
    },
  };
}

export function namespaceManifest({ name, maxDowntimeMs }) {
  return objectOf('Namespace', { name, annotations: maxDowntimeMs && maxDowntime(maxDowntimeMs) }, {});
}

function specOf({ kind, name, replicas, strategy, isParallel }, template) {
  const selector = { matchLabels: { app: name } };
  const podManagementPolicy = isParallel ? 'Parallel' : 'OrderedReady';
  const specs = {
    Deployment: { replicas, selector, strategy },
    StatefulSet: { replicas, selector, updateStrategy: strategy, serviceName: name, podManagementPolicy },
    DaemonSet: { selector, updateStrategy: strategy },
    ReplicationController: { replicas, selector: selector.matchLabels },
    Job: { backoffLimit: 1, ttlSecondsAfterFinished: 3 },
  };
  return { ...(specs[kind] ?? { replicas, selector }), template };
}

/** The workload itself comes last. */
export function manifestsOf(story, workload) {
  const { kind, name, namespace, budget, maxDowntime: accepted } = workload;
  const metadata = { name, namespace, labels: { app: name } };
  const annotations = accepted?.on === 'workload' ? maxDowntime(accepted.ms) : undefined;
  const template = templateOf(story, workload);
  const matchLabels = budget?.partner ? { tier: name } : { app: budget?.form === 'idle' ? `${name}-misspelt` : name };
  const podMetadata = { ...template.metadata, annotations: { ...template.metadata.annotations, ...annotations } };
  return [
    workload.hasService &&
      objectOf('Service', metadata, { selector: { app: name }, clusterIP: 'None', ports: [{ port: 80 }] }),
    budget && objectOf('PodDisruptionBudget', metadata, { ...budget.spec, selector: { matchLabels } }),
    kind === 'Pod'
      ? objectOf(kind, { name, namespace, ...podMetadata }, template.spec)
      : objectOf(kind, { ...metadata, annotations }, specOf(workload, template)),
  ].filter(Boolean);
}
