import { UsageError } from '../lib/base/errors.ts';
import type { Resources } from './stack/template.ts';

const MOST_RESOURCES = 500;
const MOST_TEMPLATE_BYTES = 1_000_000;
const MOST_POLICIES_OF_A_ROLE = 10;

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
  for (const [id, { Properties }] of resources) {
    const { ManagedPolicyArns = [] } = Properties as { ManagedPolicyArns?: unknown[] };
    check(`policies of ${id}`, ManagedPolicyArns.length, MOST_POLICIES_OF_A_ROLE);
  }
}
