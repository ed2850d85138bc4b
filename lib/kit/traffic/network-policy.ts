import { messageOf } from '../../base/errors.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { wasRefused } from '../../kubernetes/client/answers.ts';
import { type KubeObject, resource } from '../../kubernetes/objects/kinds.ts';

export const NETWORK_POLICIES = resource<KubeObject & { spec: object }>(
  'NetworkPolicy',
  'networkpolicies.networking.k8s.io',
);

/** Policies add up, so this one undoes a default-deny that was put in the namespace. Returns why it was refused, if it was. */
export async function allowTraffic(ctx: StepContext): Promise<string | undefined> {
  const spec = {
    podSelector: {},
    policyTypes: ['Ingress', 'Egress'],
    ingress: [{ from: [{ podSelector: {} }] }],
    egress: [{}],
  };
  try {
    await ctx.create(NETWORK_POLICIES, { metadata: { name: 'allow-probes' }, spec });
    return undefined;
  } catch (error) {
    if (!wasRefused(error, 400, 403, 422)) throw error;
    return messageOf(error);
  }
}
