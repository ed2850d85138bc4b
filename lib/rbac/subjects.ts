import { UsageError } from '../base/errors.ts';
import { ACCESS_NAME, RBAC_GROUP, type RbacSubject } from '../kubernetes/objects/rbac.ts';

export interface SubjectOptions {
  group?: string[];
  user?: string[];
  serviceAccount?: string[];
}

function named(kind: 'Group' | 'User', name: string): RbacSubject {
  const option = `--${kind.toLowerCase()}`;
  if (!/^[^\s\p{C}]([^\p{C}\p{Zl}\p{Zp}]*[^\s\p{C}])?$/u.test(name)) {
    throw new UsageError(`${option} takes a name, not ${JSON.stringify(name)}`);
  }
  if (name.startsWith('system:')) {
    const instead = name.startsWith('system:serviceaccount') ? '--service-account NAMESPACE/NAME' : 'one of its own';
    throw new UsageError(
      `${option} ${name} belongs to Kubernetes, and the policy would confine all who go by that name. Give Seatrial ${instead}`,
    );
  }
  return { kind, apiGroup: RBAC_GROUP, name };
}

function serviceAccount(given: string): RbacSubject {
  const [, namespace, name] = /^([a-z0-9][a-z0-9-]{0,62})\/([a-z0-9][a-z0-9.-]{0,252})$/.exec(given) ?? [];
  if (!namespace || !name) {
    throw new UsageError(
      `--service-account takes NAMESPACE/NAME, such as seatrial-system/seatrial, not ${JSON.stringify(given)}`,
    );
  }
  return { kind: 'ServiceAccount', namespace, name };
}

/** Who gets the rights, and is confined. By default, the group `seatrial`. */
export function subjectsOf({ group = [], user = [], serviceAccount: accounts = [] }: SubjectOptions): RbacSubject[] {
  const subjects = [
    ...[...new Set(group)].map((name) => named('Group', name)),
    ...[...new Set(user)].map((name) => named('User', name)),
    ...[...new Set(accounts)].map(serviceAccount),
  ];
  return subjects.length > 0 ? subjects : [named('Group', ACCESS_NAME)];
}

export function describeSubject(subject: RbacSubject): string {
  return subject.kind === 'ServiceAccount'
    ? `the service account ${subject.namespace}/${subject.name}`
    : `the ${subject.kind.toLowerCase()} ${subject.name}`;
}
