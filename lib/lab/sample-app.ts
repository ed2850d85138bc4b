import type { Lab } from './lab-handle.ts';
import { run } from './subprocess.ts';

export const SAMPLE_NAMESPACE = 'shop';

function workload(kind: string, name: string, image: string, more: object = {}): object {
  const labels = { app: name };
  const command = ['sh', '-c', "trap 'exit 0' TERM; httpd -f -p 8080 -h /etc & wait"];
  const readinessProbe = { httpGet: { path: '/hostname', port: 8080 }, periodSeconds: 1, timeoutSeconds: 10 };
  const containers = [
    { name, image, command, readinessProbe, lifecycle: { preStop: { exec: { command: ['sleep', '2'] } } } },
  ];
  const spec = {
    replicas: 2,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers } },
  };
  return { apiVersion: 'apps/v1', kind, metadata: { name }, spec: { ...spec, ...more } };
}

/** Deploys sample workloads and waits for them: a Deployment with a PodDisruptionBudget and a Service, and a StatefulSet. */
export async function deploySampleApp(lab: Lab): Promise<void> {
  const kubectl = (args: string[], input = ''): Promise<unknown> =>
    run([lab.kubectl, '--kubeconfig', lab.kubeconfig, '--namespace', SAMPLE_NAMESPACE, ...args], { input });
  const items = [
    workload('Deployment', 'web', lab.image),
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { name: 'web' },
      spec: { selector: { app: 'web' }, ports: [{ port: 8080 }] },
    },
    workload('StatefulSet', 'db', lab.image, { serviceName: 'db' }),
  ];
  await kubectl(['create', 'namespace', SAMPLE_NAMESPACE]);
  await kubectl(['create', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  await kubectl(['create', 'poddisruptionbudget', 'web', '--selector=app=web', '--min-available=1']);
  for (const each of ['deployment/web', 'statefulset/db']) await kubectl(['rollout', 'status', '--timeout=3m', each]);
}
