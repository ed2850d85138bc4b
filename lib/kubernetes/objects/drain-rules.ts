import { type Budget, type KubeObject, type Node, type Pod, resource } from './kinds.ts';
import { type Toleration, toleratesCordon } from './node-state.ts';
import { controllerOf, RUN_LABEL } from './ownership.ts';
import { isFinished, isTerminating } from './pod-state.ts';
import { qualifiedName } from './target.ts';

interface Requirement {
  key: string;
  operator: string;
  values?: string[] | undefined;
}

export interface PersistentVolume extends KubeObject {
  spec?: {
    claimRef?: { namespace?: string; name?: string };
    hostPath?: object;
    nodeAffinity?: { required?: { nodeSelectorTerms: { matchExpressions?: Requirement[] }[] } };
  };
}
export const PERSISTENT_VOLUMES = resource<PersistentVolume>('PersistentVolume', 'persistentvolumes');

export const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const DO_NOT_DISRUPT = ['karpenter.sh/do-not-disrupt', 'karpenter.sh/do-not-evict'];
const PROTECTS_NODE = [
  'karpenter.sh/do-not-disrupt',
  'karpenter.sh/do-not-consolidate',
  'cluster-autoscaler.kubernetes.io/scale-down-disabled',
];

/** Karpenter also takes a duration for a value, so anything but "false" counts. */
const firstSet = ({ metadata }: KubeObject, keys: string[]): string | undefined =>
  keys.find((key) => (metadata.annotations?.[key] ?? 'false') !== 'false');

/** DaemonSet pods and static pods belong to their node, and a finished pod has nothing to lose. */
export function movesInDrain(pod: Pod): boolean {
  const isStatic = pod.metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined;
  return !isStatic && !isFinished(pod) && controllerOf(pod)?.kind !== 'DaemonSet';
}

function localVolumeOf({ metadata, spec }: Pod): string | undefined {
  const spared = (metadata.annotations?.[`${SAFE_TO_EVICT}-local-volumes`] ?? '').split(',').map((name) => name.trim());
  const local = spec?.volumes?.filter(
    ({ hostPath, emptyDir }) => hostPath ?? (emptyDir && emptyDir.medium !== 'Memory'),
  );
  return local?.find(({ name }) => !spared.includes(name))?.name;
}

function evictionBlockerOf(pod: Pod): string | undefined {
  if (isFinished(pod) || isTerminating(pod)) return undefined;
  const annotation = firstSet(pod, DO_NOT_DISRUPT);
  if (annotation) return `is marked ${annotation}`;
  const safeToEvict = pod.metadata.annotations?.[SAFE_TO_EVICT];
  if (safeToEvict === 'false') return `is marked ${SAFE_TO_EVICT}=false`;
  if (safeToEvict === 'true' || !movesInDrain(pod)) return undefined;
  if (!controllerOf(pod)) return 'has no controller to re-create it';
  const volume = localVolumeOf(pod);
  return volume && `has the local volume ${volume}`;
}

/** Why a user's pod must not be evicted. It takes the whole object, not a recorded one. */
export function whyPodStays(pod: Pod): string | undefined {
  const blocker = evictionBlockerOf(pod);
  return blocker && `pod ${qualifiedName(pod.metadata)} ${blocker}`;
}

function describeToleration({ key, operator, effect }: Toleration): string {
  const fields = Object.entries({ key, operator, effect }).filter(([, value]) => value);
  return `{${fields.map(([name, value]) => `${name}: ${value}`).join(', ')}}`;
}

/** The scheduler's binding is not a managed field, so a `nodeName` that has a manager came with the pod. */
function namesItsNode({ metadata }: Pod): boolean {
  return (metadata.managedFields ?? []).some(({ fieldsV1, subresource }) => {
    const spec = (fieldsV1 as { 'f:spec'?: object } | undefined)?.['f:spec'];
    return !subresource && spec !== undefined && 'f:nodeName' in spec;
  });
}

/** How a pod like this one gets onto a cordoned node, if it does. It takes the whole object. */
export function cordonBypassOf(pod: Pod): string | undefined {
  if (namesItsNode(pod)) return 'sets spec.nodeName, which bypasses the cordon';
  const toleration = pod.spec?.tolerations?.find(toleratesCordon);
  return toleration && `tolerates the cordon with the toleration ${describeToleration(toleration)}`;
}

/** Removing a machine kills its pods with no eviction, so no PodDisruptionBudget or grace period protects them. */
export function mustLeaveBeforeRemoval(pod: Pod): boolean {
  const { labels, annotations } = pod.metadata;
  const isExpendable = labels?.[RUN_LABEL] !== undefined || annotations?.[SAFE_TO_EVICT] === 'true';
  return movesInDrain(pod) && !isTerminating(pod) && !isExpendable;
}

export function whyNodeStays(node: Node): string | undefined {
  const protection = firstSet(node, PROTECTS_NODE);
  return protection && `it is protected from scale-in by ${protection}`;
}

/** A claimed volume whose data is on this node, whether or not a pod uses it now. */
export function whyVolumeStays({ metadata, spec }: PersistentVolume, node: Node, pods: Pod[]): string | undefined {
  const claim = spec?.claimRef;
  if (!claim?.name) return undefined;
  const names = [node.metadata.name, node.metadata.labels?.['kubernetes.io/hostname']];
  const isPinned = spec?.nodeAffinity?.required?.nodeSelectorTerms
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .some(({ operator, values = [] }) => operator === 'In' && values.some((value) => names.includes(value)));
  const uses = (pod: Pod): boolean =>
    pod.metadata.namespace === claim.namespace &&
    (pod.spec?.volumes ?? []).some((volume) => volume.persistentVolumeClaim?.claimName === claim.name);
  const isHere = isPinned || (spec?.hostPath !== undefined && pods.some(uses));
  return isHere ? `it holds the local volume ${metadata.name} of claim ${claim.namespace}/${claim.name}` : undefined;
}

export function covers({ spec }: Budget, { metadata: { labels = {} } }: Pod): boolean {
  if (!spec?.selector) return false;
  const { matchLabels = {}, matchExpressions = [] } = spec.selector;
  const meets = ({ key, operator, values }: Requirement): boolean => {
    const value = labels[key];
    const matches = value !== undefined && (operator.endsWith('In') ? (values ?? []).includes(value) : true);
    return matches === (operator === 'In' || operator === 'Exists');
  };
  return Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(meets);
}
