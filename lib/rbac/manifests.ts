import { Document, isScalar, visit } from 'yaml';
import { apiVersionsOf } from '../kubernetes/client/discovery.ts';
import { NAMESPACES, type Resource, resource } from '../kubernetes/objects/kinds.ts';
import { MANAGED_BY, POD_SECURITY_LABEL, SYSTEM_NAMESPACE } from '../kubernetes/objects/ownership.ts';
import {
  ACCESS_NAME,
  CLUSTER_ROLE_BINDINGS,
  CLUSTER_ROLES,
  POLICIES,
  POLICY_BINDINGS,
  type RbacSubject,
  ROLE_BINDINGS,
  ROLES,
  RUN_ROLE,
  roleRef,
} from '../kubernetes/objects/rbac.ts';
import { explain } from './explanation.ts';
import { type Access, type Grant, RUN_ROLE_GRANTS } from './grants.ts';
import { policySpec } from './policy.ts';
import { rulesOf } from './roles.ts';

const SERVICE_ACCOUNTS = resource('ServiceAccount', 'serviceaccounts');
const COMMENT_WIDTH = 110;

interface Section {
  comment?: string;
  object: object;
}

function objectOf(of: Resource, metadata: object, body: object = {}): object {
  const [apiVersion] = apiVersionsOf(of);
  return { apiVersion, kind: of.kind, metadata: { name: ACCESS_NAME, labels: MANAGED_BY, ...metadata }, ...body };
}

function namespacedSections(grants: Grant[], subjects: RbacSubject[]): Section[] {
  const namespaceOf = ({ where }: Grant): string | undefined =>
    typeof where === 'object' ? where.namespace : undefined;
  return [...new Set(grants.flatMap((grant) => namespaceOf(grant) ?? []))].flatMap((namespace) => [
    {
      object: objectOf(
        ROLES,
        { namespace },
        { rules: rulesOf(grants.filter((each) => namespaceOf(each) === namespace)) },
      ),
    },
    { object: objectOf(ROLE_BINDINGS, { namespace }, { roleRef: roleRef('Role', ACCESS_NAME), subjects }) },
  ]);
}

function sectionsOf(access: Access, subjects: RbacSubject[]): Section[] {
  const grants = [...access.grants, ...RUN_ROLE_GRANTS];
  const rulesIn = (place: Grant['where']): object => ({
    rules: rulesOf(grants.filter(({ where }) => where === place)),
  });
  const accounts = subjects.filter((each) => each.kind === 'ServiceAccount' && each.namespace === SYSTEM_NAMESPACE);
  const systemLabels = { ...MANAGED_BY, [POD_SECURITY_LABEL]: 'restricted' };
  return [
    {
      comment: 'First, so that it is there before the rights are. It judges no requests but those of this identity.',
      object: objectOf(POLICIES, {}, { spec: policySpec(access, subjects) }),
    },
    { object: objectOf(POLICY_BINDINGS, {}, { spec: { policyName: ACCESS_NAME, validationActions: ['Deny'] } }) },
    {
      comment: 'Holds the disruption lock, the pause flag and any pull secrets.',
      object: objectOf(NAMESPACES, { name: SYSTEM_NAMESPACE, labels: systemLabels }),
    },
    ...accounts.map(({ name }) => ({ object: objectOf(SERVICE_ACCOUNTS, { name, namespace: SYSTEM_NAMESPACE }) })),
    ...namespacedSections(grants, subjects),
    {
      comment: 'Never bound across the cluster: each run binds it in its own namespace.',
      object: objectOf(CLUSTER_ROLES, { name: RUN_ROLE }, rulesIn('run')),
    },
    { comment: 'The policy narrows every write here.', object: objectOf(CLUSTER_ROLES, {}, rulesIn('cluster')) },
    { object: objectOf(CLUSTER_ROLE_BINDINGS, {}, { roleRef: roleRef('ClusterRole', ACCESS_NAME), subjects }) },
  ];
}

function commentOf(paragraph: string): string {
  const lines = paragraph.replace(/\s+/g, ' ').match(new RegExp(`\\S.{0,${COMMENT_WIDTH}}(?= |$)|\\S+`, 'g')) ?? [];
  return lines.map((line) => `# ${line}\n`).join('');
}

function yamlOf({ comment = '', object }: Section): string {
  // kubectl reads YAML 1.1, to which a bare `no` or `on` is not a name.
  const document = new Document(object, { aliasDuplicateObjects: false, version: '1.1' });
  visit(document, {
    Seq(_, list) {
      list.flow = list.items.every(isScalar);
    },
  });
  return `---\n${commentOf(comment)}${document.toString({ lineWidth: 0, flowCollectionPadding: false, directives: false })}`;
}

/** What `seatrial rbac` prints. */
export function manifestsOf(access: Access, subjects: RbacSubject[]): string {
  return explain(access, subjects).map(commentOf).join('#\n') + sectionsOf(access, subjects).map(yamlOf).join('');
}
