import { UsageError } from '../lib/base/errors.ts';
import type { Resources } from './stack/template.ts';

const MOST_RESOURCES = 500;
const MOST_TEMPLATE_BYTES = 1_000_000;
const MOST_POLICY_CHARACTERS = 10_240;
/** No ARN of one of the stack's own resources is longer. */
const LONGEST_ARN = 'x'.repeat(130);

/** IAM counts a policy once CloudFormation has filled it in. */
function filledSize(document: unknown): number {
  return JSON.stringify(document, (_, value) => {
    if (value?.Ref ?? value?.['Fn::GetAtt']) return LONGEST_ARN;
    return value?.['Fn::Sub'] ?? value;
  }).length;
}

/** AWS would find these halfway through a deployment. */
export function checkLimits(template: string): void {
  const resources = Object.entries((JSON.parse(template) as { Resources: Resources }).Resources);
  const check = (what: string, size: number, most: number): void => {
    if (size <= most) return;
    throw new UsageError(
      `${what}: ${size}, and AWS takes ${most}. Divide the clusters among several stacks, with stack.name and stack.clusters`,
    );
  };
  check('resources in the stack', resources.length, MOST_RESOURCES);
  check('bytes in the template', Buffer.byteLength(template), MOST_TEMPLATE_BYTES);
  for (const [id, { Type, Properties }] of resources) {
    if (Type !== 'AWS::IAM::Role') continue;
    check(`characters in the policy of ${id}`, filledSize(Properties.Policies ?? []), MOST_POLICY_CHARACTERS);
  }
}
