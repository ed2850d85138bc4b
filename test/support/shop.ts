import { deploySampleApp, SAMPLE_NAMESPACE } from '../../lib/lab/sample-app.ts';
import { kubectl } from './lab.ts';

/** Gives a lab the sample application, unless it has it. Returns the fastest sound parameters that guard it. */
export async function openShop(lab) {
  const isOpen = await kubectl(lab, 'get', 'namespace', SAMPLE_NAMESPACE, '--ignore-not-found');
  if (!isOpen) await deploySampleApp(lab);
  return { namespaces: SAMPLE_NAMESPACE, hold: '10s' };
}
