import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { objectsOf } from './baseline-objects.ts';
import type { Bench } from './lab-work.ts';

const SCRIPT = fileURLToPath(new URL('kubectl-steps.sh', import.meta.url));

/** How long the kubectl script takes, with its manifests already written. */
export async function timeKubectl(scenario: string, bench: Bench, { cleanUp = false } = {}): Promise<number> {
  const { lab, dir, nodes } = bench;
  const { namespace, home, workload, budget = {} } = objectsOf(scenario, bench);
  const evictions = workload.map(({ metadata: { name } }) => [
    `evict-${name}`,
    { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { namespace, name } },
  ]);
  const files = { namespace: home, budget, workload: { apiVersion: 'v1', kind: 'List', items: workload } };
  for (const [name, content] of [...Object.entries(files), ...evictions]) {
    await writeFile(join(dir, `${name}.json`), JSON.stringify(content));
  }
  const env = { ...process.env, KUBECTL: lab.kubectl, KUBECONFIG: lab.kubeconfig, KUBECACHEDIR: join(dir, 'cache') };
  const started = performance.now();
  await promisify(execFile)('bash', [SCRIPT, scenario, namespace, ...nodes], { cwd: dir, env });
  if (cleanUp) await promisify(execFile)(lab.kubectl, ['delete', 'namespace', namespace], { env });
  return performance.now() - started;
}
