import { namespaceManifest } from '../../lib/engine/trial/run-namespace.ts';
import { podManifest, podTemplate, roleSelector } from '../../lib/kit/pods/manifests.ts';
import { BUDGETS, PODS, REPLICATION_CONTROLLERS } from '../../lib/kubernetes/objects/kinds.ts';
import { MANAGED_BY } from '../../lib/kubernetes/objects/ownership.ts';
import { EXEC_PROBE } from '../../lib/scenarios/kubelet-pod-cleanup/scenario.ts';
import type { Bench } from './lab-work.ts';

let made = 0;

/** What a scenario creates with its default parameters, for a baseline to create in a new namespace. */
export function objectsOf(scenario: string, { lab, nodes }: Bench) {
  const namespace = `baseline-${++made}`;
  const run = { labels: MANAGED_BY, image: lab.image };
  const object = ({ group, versions, kind }, { metadata, ...rest }) => ({
    ...{ apiVersion: [group, versions[0]].filter(Boolean).join('/'), kind, ...rest },
    metadata: { ...metadata, namespace },
  });
  const pod = (name: string, workload) => object(PODS, podManifest(run, name, { on: nodes, ...workload }));
  const controller = (replicas: number, workload) =>
    object(REPLICATION_CONTROLLERS, {
      metadata: { name: workload.role },
      spec: { replicas, selector: roleSelector(workload.role), template: podTemplate(run, workload) },
    });
  const budget = (minAvailable: number) =>
    object(BUDGETS, { metadata: { name: 'budget' }, spec: { minAvailable, selector: { matchLabels: MANAGED_BY } } });

  const contents = {
    'concurrent-evictions': {
      workload: Array.from({ length: 10 }, (_, index) => pod(`pod-${index + 1}`, { role: 'pod' })),
      budget: budget(0),
    },
    'terminal-pod-eviction': {
      workload: [
        pod('finished-1', { role: 'finished', script: 'echo done', spec: { restartPolicy: 'Never' } }),
        pod('ready-1', { role: 'ready' }),
      ],
      budget: budget(1),
    },
    'kubelet-pod-cleanup': {
      workload: nodes.flatMap((node, index) => [
        controller(7, { role: `plain-${index + 1}`, on: [node] }),
        controller(3, { role: `probed-${index + 1}`, on: [node], container: EXEC_PROBE }),
      ]),
    },
  };
  const home = { apiVersion: 'v1', kind: 'Namespace', ...namespaceManifest({ name: namespace, labels: {} }, {}) };
  return { namespace, home, ...contents[scenario] };
}
