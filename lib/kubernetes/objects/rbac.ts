import { type KubeObject, resource } from './kinds.ts';

/** The name of every role, binding and admission policy that `seatrial rbac` prints, but for the next. */
export const ACCESS_NAME = 'seatrial';
/** The ClusterRole that a run binds in its own namespace, and the name of that binding. */
export const RUN_ROLE = 'seatrial-run';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

export type RbacSubject =
  | { kind: 'Group' | 'User'; apiGroup: string; name: string }
  | { kind: 'ServiceAccount'; namespace: string; name: string };

export interface Binding extends KubeObject {
  roleRef: { apiGroup: string; kind: 'Role' | 'ClusterRole'; name: string };
  subjects?: RbacSubject[];
}

export function roleRef(kind: Binding['roleRef']['kind'], name: string): Binding['roleRef'] {
  return { apiGroup: RBAC_GROUP, kind, name };
}

export const ROLES = resource('Role', `roles.${RBAC_GROUP}`);
export const CLUSTER_ROLES = resource('ClusterRole', `clusterroles.${RBAC_GROUP}`);
export const ROLE_BINDINGS = resource<Binding>('RoleBinding', `rolebindings.${RBAC_GROUP}`);
export const CLUSTER_ROLE_BINDINGS = resource<Binding>('ClusterRoleBinding', `clusterrolebindings.${RBAC_GROUP}`);

export const POLICIES = resource(
  'ValidatingAdmissionPolicy',
  'validatingadmissionpolicies.admissionregistration.k8s.io',
);
export const POLICY_BINDINGS = resource(
  'ValidatingAdmissionPolicyBinding',
  'validatingadmissionpolicybindings.admissionregistration.k8s.io',
);
