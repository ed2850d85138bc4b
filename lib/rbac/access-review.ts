import * as z from 'zod';
import type { Cluster } from '../kubernetes/client/client.ts';
import type { Grant } from './grants.ts';

const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** Asks the authorizer alone: a review knows nothing of admission. `home` stands for a run's namespace. */
export async function isAllowed(cluster: Cluster, grant: Grant, home?: string): Promise<boolean> {
  const { where, group, verb, name } = grant;
  const [resource, subresource] = grant.resource.split('/');
  const namespace = typeof where === 'object' ? where.namespace : where === 'run' ? home : undefined;
  const apiVersion = 'authorization.k8s.io/v1';
  const spec = { resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  const body = { apiVersion, kind: 'SelfSubjectAccessReview', spec };
  const review = await cluster.json({ method: 'POST', path: `/apis/${apiVersion}/selfsubjectaccessreviews`, body });
  return reviewSchema.parse(review).status.allowed;
}
