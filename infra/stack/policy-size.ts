import { policy, type Statement } from './iam.ts';
import { type Resource, type Resources, ref } from './template.ts';

const MOST_INLINE_CHARACTERS = 10_240;
const MOST_MANAGED_CHARACTERS = 6144;
/** No ARN of one of the stack's own resources is longer. */
const LONGEST_ARN = 'x'.repeat(140);

/** IAM counts a policy once CloudFormation has filled it in. No pseudo parameter is longer than its placeholder. */
function sizeOf(statements: Statement[]): number {
  return JSON.stringify(policy(statements), (_, value) => {
    if (value?.Ref ?? value?.['Fn::GetAtt']) return LONGEST_ARN;
    return value?.['Fn::Sub']?.replace(/\$\{\w+\}/g, 'x'.repeat(63)) ?? value;
  }).length;
}

function divided(statements: Statement[]): Statement[][] {
  const parts: Statement[][] = [[]];
  for (const { Resource: resources, ...kind } of statements) {
    let current: Statement | undefined;
    for (const resource of resources) {
      if (sizeOf([...(parts.at(-1) ?? []), { ...kind, Resource: [resource] }]) > MOST_MANAGED_CHARACTERS) {
        parts.push([]);
        current = undefined;
      }
      if (!current) {
        current = { ...kind, Resource: [] };
        parts.at(-1)?.push(current);
      }
      current.Resource.push(resource);
    }
  }
  return parts;
}

function fitted(id: string, role: Resource): [string, Resource][] {
  const [inline] = (role.Properties.Policies ?? []) as { PolicyDocument: { Statement: Statement[] } }[];
  const statements = inline?.PolicyDocument.Statement ?? [];
  if (sizeOf(statements) <= MOST_INLINE_CHARACTERS) return [[id, role]];
  const managed = divided(statements).map((part, index): [string, Resource] => [
    `${id}Policy${index + 1}`,
    { Type: 'AWS::IAM::ManagedPolicy', Properties: { PolicyDocument: policy(part) } },
  ]);
  const Properties = { ...role.Properties, Policies: undefined, ManagedPolicyArns: managed.map(([part]) => ref(part)) };
  return [[id, { ...role, Properties }], ...managed];
}

/** A role that names every cluster of a large fleet, or every scenario, outgrows its inline policy, and gets managed ones instead. */
export function withPoliciesThatFit(roles: Resources): Resources {
  return Object.fromEntries(Object.entries(roles).flatMap(([id, role]) => fitted(id, role)));
}
