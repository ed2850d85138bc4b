import { UsageError } from '../lib/base/errors.ts';
import type { Config } from '../lib/config/config.ts';
import { clusterStarts } from '../lib/run/plan/tasks.ts';
import type { Resources } from './stack/template.ts';

const MOST_RESOURCES = 500;
const MOST_TEMPLATE_BYTES = 1_000_000;
const MOST_POLICIES_OF_A_ROLE = 10;

/** A cluster takes 10 of the 25,000 events in the fleet's history. The rest is for retries. */
const MOST_CLUSTERS = 2000;
/** Of a payload's 256 KiB, the rest is for what Lambda wraps around an answer. */
const MOST_PLAN_BYTES = 250 * 1024;
const ANY_RUN = '20270104-030000-4f2a9c';

const DIVIDE = 'Divide the clusters among several stacks, with stack.name and stack.clusters';

function check(what: string, size: number, most: number, remedy = DIVIDE): void {
  if (size > most) throw new UsageError(`${what}: ${size}, and the AWS limit is ${most}. ${remedy}`);
}

/** CloudFormation would hit these limits only halfway through a deployment. */
export function checkLimits(template: string): void {
  const resources = Object.entries((JSON.parse(template) as { Resources: Resources }).Resources);
  for (const [id, { Properties }] of resources) {
    const { ManagedPolicyArns = [] } = Properties as { ManagedPolicyArns?: unknown[] };
    const remedy = `${DIVIDE}, or let wildcards stand for their names with stack.namePatterns`;
    check(`policies of ${id}`, ManagedPolicyArns.length, MOST_POLICIES_OF_A_ROLE, remedy);
  }
  check('resources in the stack', resources.length, MOST_RESOURCES);
  check('bytes in the template', Buffer.byteLength(template), MOST_TEMPLATE_BYTES);
}

/** Step Functions would hit these limits only when a run starts. */
export function checkRunLimits({ clusters }: Config): void {
  check('clusters in one execution', clusters.length, MOST_CLUSTERS);
  check("bytes in a run's list of clusters", JSON.stringify(clusterStarts(ANY_RUN, clusters)).length, MOST_PLAN_BYTES);
}
