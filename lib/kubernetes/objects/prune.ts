import { digest } from '../../base/digest.ts';
import type { KubeObject, Metadata, Node, Pod } from './kinds.ts';
import { RUN_LABEL } from './ownership.ts';
import type { ContainerStatus } from './pod-state.ts';

type KeptFields = Record<string, unknown>;

function pick<T extends object, K extends keyof T>(from: T | undefined, ...keys: K[]): Pick<T, K> {
  const picked = {} as Pick<T, K>;
  for (const key of keys) if (from?.[key] !== undefined) picked[key] = from[key];
  return picked;
}

/** Other annotations can hold anything: `last-applied-configuration` repeats environment values and Secret data. */
const KEPT_ANNOTATIONS = /^(seatrial\.dev|k3k\.io|karpenter\.sh|(cluster-autoscaler|deployment)\.kubernetes\.io)\//;

function pruneMetadata(metadata: Metadata): Metadata {
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => KEPT_ANNOTATIONS.test(key));
  return {
    ...pick(metadata, 'name', 'namespace', 'uid', 'resourceVersion', 'generation', 'labels', 'ownerReferences'),
    ...pick(metadata, 'creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds', 'finalizers'),
    ...(annotations.length > 0 && { annotations: Object.fromEntries(annotations) }),
  };
}

const isOurs = ({ metadata }: KubeObject): boolean => metadata.labels?.[RUN_LABEL] !== undefined;

/** A termination message is the container's own output, and a runtime that cannot start one may quote its command. */
function pruneState(state: ContainerStatus['state'], ours: boolean): ContainerStatus['state'] {
  if (state?.terminated) return { terminated: pick(state.terminated, 'reason', 'exitCode', 'startedAt', 'finishedAt') };
  const mayQuote = !ours && state?.waiting && !state.waiting.reason?.includes('Image');
  return mayQuote ? { waiting: pick(state.waiting, 'reason') } : state;
}

function prunePod(pod: Pod): KeptFields {
  const { spec, status } = pod;
  const pruneStatuses = (statuses: ContainerStatus[] | undefined): KeptFields[] | undefined =>
    statuses?.map(({ state, lastState, ...rest }) => ({
      ...pick(rest, 'name', 'ready', 'restartCount', 'containerID'),
      state: pruneState(state, isOurs(pod)),
      ...(lastState?.terminated && { lastState: pruneState(lastState, isOurs(pod)) }),
    }));
  return {
    spec: {
      ...pick(spec, 'nodeName', 'restartPolicy'),
      containers: spec?.containers.map((each) => pick(each, 'name', 'image')),
    },
    status: {
      ...pick(status, 'phase', 'reason', 'message', 'podIP'),
      conditions: status?.conditions
        ?.filter(({ type }) => ['Ready', 'PodScheduled', 'DisruptionTarget'].includes(type))
        .map((condition) => pick(condition, 'type', 'status', 'reason', 'message', 'lastTransitionTime')),
      containerStatuses: pruneStatuses(status?.containerStatuses),
      initContainerStatuses: pruneStatuses(status?.initContainerStatuses),
    },
  };
}

function pruneNode({ spec, status }: Node): KeptFields {
  return {
    spec: pick(spec, 'unschedulable', 'taints', 'providerID'),
    status: {
      ...pick(status, 'nodeInfo', 'allocatable'),
      conditions: status?.conditions
        ?.filter(({ type }) => type === 'Ready')
        .map((condition) => pick(condition, 'type', 'status', 'reason', 'lastTransitionTime')),
    },
  };
}

const CONTROLLER_SPEC = ['replicas', 'selector', 'paused', 'suspend', 'strategy', 'updateStrategy'];
const BUDGET_SPEC = ['minAvailable', 'maxUnavailable', 'unhealthyPodEvictionPolicy'];
const LEASE_SPEC = ['holderIdentity', 'leaseDurationSeconds', 'renewTime'];
const KEPT_SPEC = [...CONTROLLER_SPEC, ...BUDGET_SPEC, ...LEASE_SPEC];

/** A controller repeats why its pods were refused, and a webhook's refusal may quote the pod. */
function withoutMessages(status: KeptFields): KeptFields {
  const conditions = (status.conditions as KeptFields[] | undefined)?.map(({ message: _, ...condition }) => condition);
  return { ...status, ...(conditions && { conditions }) };
}

function pruneOther(object: KubeObject & { spec?: KeptFields; status?: KeptFields }): KeptFields {
  const { spec } = object;
  const status = object.status && spec?.template && !isOurs(object) ? withoutMessages(object.status) : object.status;
  const template = spec?.template ? { templateDigest: digest([spec.template], 16) } : {};
  return { ...(spec && { spec: { ...pick(spec, ...KEPT_SPEC), ...template } }), ...(status && { status }) };
}

/**
 * The part of an object that is recorded. Fields are kept by name, never dropped by name, so that Secret data,
 * environment values and commands cannot reach the store, whatever the kind.
 */
export function prune<T extends KubeObject>(kind: string, object: T): T {
  const body = kind === 'Pod' ? prunePod(object) : kind === 'Node' ? pruneNode(object) : pruneOther(object);
  return { kind, metadata: pruneMetadata(object.metadata), ...body } as T;
}
