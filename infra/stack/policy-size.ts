import { policy, type Statement } from './template.ts';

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

/** The statements of each managed policy. Undefined if all fit into a role's inline policy. */
export function splitIfTooLarge(statements: Statement[]): Statement[][] | undefined {
  if (sizeOf(statements) <= MOST_INLINE_CHARACTERS) return undefined;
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
