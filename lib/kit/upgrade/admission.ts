import { Trouble } from '../../base/errors.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { EVENTS } from '../../kubernetes/objects/kinds.ts';

/** A quota or a policy that keeps pods from being created is our trouble, and only an event tells of it. */
export async function checkAdmitted({ cluster, namespace }: StepContext): Promise<void> {
  for await (const { items } of cluster.pages(EVENTS, { namespace, fieldSelector: 'reason=FailedCreate' })) {
    const refusal = items.findLast(({ message = '' }) => /quota|denied|PodSecurity/.test(message))?.message;
    if (refusal) throw new Trouble(refusal, { remedy: 'Exempt the seatrial-* namespaces from that rule.' });
  }
}
