import { randomUUID } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Lab } from '../../../lib/lab/lab-handle.ts';
import { apply, kubectl } from '../lab.ts';

/** The path of a kubeconfig for a new service account that has only these rules. */
export async function identityWith(lab: Lab, dir: string, rules: object[]) {
  const name = `limited-${randomUUID()}`;
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  await apply(
    lab,
    { apiVersion, kind: 'ClusterRole', metadata: { name }, rules },
    {
      ...{ apiVersion, kind: 'ClusterRoleBinding', metadata: { name } },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', namespace: 'default', name }],
    },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { namespace: 'default', name } },
  );
  const config = JSON.parse(await readFile(lab.kubeconfig, 'utf8'));
  config.users[0].user = { token: (await kubectl(lab, 'create', 'token', name)).trim() };
  const path = join(dir, name);
  await writeFile(path, JSON.stringify(config), { mode: 0o600 });
  return path;
}
