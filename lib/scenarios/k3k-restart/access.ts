import type { ExtraAccess } from '../../engine/trial/scenario.ts';
import type { AdmissionRule } from '../../kubernetes/objects/cel.ts';
import { allOf, anyOf, entryOf, is, literal } from '../../kubernetes/objects/cel.ts';
import { PODS, SECRETS } from '../../kubernetes/objects/kinds.ts';
import { NAMESPACE_PREFIX } from '../../kubernetes/objects/ownership.ts';
import { GUEST_LABEL } from './guest.ts';
import { partName } from './objects.ts';

const SHARED_ONLY: AdmissionRule = {
  about: is('clusters.k3k.io', 'CREATE'),
  requires: 'object.spec.mode == "shared"',
  message: 'Seatrial may create k3k clusters only in shared mode',
};

const CREATING =
  'For k3k it also grants: Creating shared-mode k3k clusters in its own namespaces, which then enforce baseline Pod Security, not restricted. What k3k and its agents do for such a cluster they do with their own rights, which this policy does not judge.';

/** The parameter `cluster` leads a k3k scenario out of its own namespace. */
export function k3kAccess({ cluster }: { cluster: string }): ExtraAccess {
  const [namespace, name] = cluster.split('/');
  if (!namespace || !name) return { permissions: [], admits: [], rules: [SHARED_ONLY], explanation: [CREATING] };
  const [agents, servers, kubeconfig] = [
    partName(name, 'kubelet'),
    partName(name, 'server'),
    partName(name, 'kubeconfig'),
  ];
  const isAgent = `oldObject.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet" && o.name == ${literal(agents)})`;
  // k3k copies a virtual pod's labels to the host.
  const isGuest = `${entryOf('oldObject', 'labels', GUEST_LABEL)}.startsWith(${literal(NAMESPACE_PREFIX)})`;
  const isServer = `request.name.matches(${literal(`^${servers.replaceAll('.', '[.]')}-[0-9]+$`)})`;
  const requests = anyOf(allOf(is('pods', 'DELETE'), anyOf(isAgent, isGuest)), allOf(is('pods/portforward'), isServer));
  return {
    permissions: [
      { resource: SECRETS, verbs: ['get'], namespace, name: kubeconfig },
      { resource: PODS, subresource: 'portforward', verbs: ['get', 'create'], namespace },
    ],
    admits: [allOf(`variables.place == ${literal(namespace)}`, requests)],
    rules: [SHARED_ONLY],
    explanation: [
      CREATING,
      `For the k3k cluster ${cluster} it grants: Deleting the pods of the DaemonSet ${namespace}/${agents} and its own pods beside them, port-forwarding to that cluster's servers, and reading the Secret ${namespace}/${kubeconfig}, which makes it the ADMINISTRATOR OF THAT VIRTUAL CLUSTER.`,
    ],
  };
}
