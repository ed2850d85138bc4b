import type { Clock } from '../base/clock.ts';
import { SECOND } from '../base/duration.ts';
import { together } from '../base/together.ts';
import type { ClusterConfig } from '../config/config.ts';
import { type Home, namespaceManifest } from '../engine/trial/run-namespace.ts';
import { podTemplate, roleSelector, type Workload } from '../kit/pods/manifests.ts';
import { type Answer, explanationOf, isSuccess } from '../kubernetes/client/answers.ts';
import type { Cluster } from '../kubernetes/client/client.ts';
import { serverVersion } from '../kubernetes/client/fingerprint.ts';
import type { Request } from '../kubernetes/client/transport.ts';
import {
  BUDGETS,
  LEASES,
  NAMESPACES,
  NODES,
  PODS,
  REPLICATION_CONTROLLERS,
  type Resource,
} from '../kubernetes/objects/kinds.ts';
import { CORDONED_BY, MANAGED_BY, SYSTEM_NAMESPACE } from '../kubernetes/objects/ownership.ts';
import { POLICIES } from '../kubernetes/objects/rbac.ts';
import { isAllowed } from '../rbac/access-review.ts';
import { type Access, mayDrain } from '../rbac/grants.ts';
import { type Outcome, ok, problem, remedyOf, warning } from './findings.ts';

export interface Patient {
  cluster: Cluster;
  config: ClusterConfig;
  access: Access;
  clock: Clock;
}

export const PROBE = 'probe';
export const CHANGE_ADMISSION = 'Exempt the seatrial-* namespaces, or add what is asked for under pods and namespaces.';

/** By what they try. Each passes through authorization and admission, and is not stored. */
type DryRuns = Record<string, Request>;

const NOT_READY_YET = /serviceaccount "default" not found|namespaces? .*not found|status unknown for quota/i;
const NEW_NAMESPACE_PATIENCE_MS = 30 * SECOND;

async function dryRun({ cluster, clock }: Patient, request: Request): Promise<Answer> {
  const giveUpAt = clock.now() + NEW_NAMESPACE_PATIENCE_MS;
  for (;;) {
    const answer = await cluster.send({ ...request, query: { dryRun: 'All' } });
    if (isSuccess(answer) || !NOT_READY_YET.test(explanationOf(answer)) || clock.now() > giveUpAt) return answer;
    await clock.sleep(SECOND / 4);
  }
}

async function creation(
  cluster: Cluster,
  resource: Resource,
  namespace: string | undefined,
  object: object,
): Promise<Request> {
  const path = await cluster.pathOf(resource, { namespace });
  return {
    method: 'POST',
    path,
    body: { ...object, apiVersion: await cluster.discover(resource), kind: resource.kind },
  };
}

function podCreation({ cluster, config }: Patient, namespace: string, more: Partial<Workload> = {}): Promise<Request> {
  const { metadata, spec } = podTemplate({ ...config, labels: MANAGED_BY }, { role: 'dry-run', ...more });
  return creation(cluster, PODS, namespace, { metadata: { ...metadata, generateName: 'seatrial-dry-run-' }, spec });
}

async function cordoning({ cluster, access }: Patient, by: string): Promise<DryRuns> {
  const { items } = await cluster.list(NODES, { labelSelector: access.nodes });
  const name = items.find(({ spec }) => !spec?.unschedulable)?.metadata.name;
  if (!name) return {};
  const body = { metadata: { annotations: { [CORDONED_BY]: by } }, spec: { unschedulable: true } };
  const path = await cluster.pathOf(NODES, { name });
  return { [`a cordon of ${name}`]: { method: 'PATCH', path, body, contentType: 'application/merge-patch+json' } };
}

async function whatRunsDo(
  patient: Patient,
  { namespace, labels }: Home,
  privileged: Home | undefined,
): Promise<DryRuns> {
  const { cluster, config, access } = patient;
  const creates = ({ plural }: Resource, below = ''): boolean =>
    access.grants.some(({ resource, verb }) => resource === plural + below && verb === 'create');
  const metadata = { name: 'dry-run', labels };
  const tries: DryRuns = {};
  if (access.podSecurity.includes('baseline')) {
    const manifest = namespaceManifest({ name: `${namespace}-baseline`, labels }, config.namespaces, 'baseline');
    tries['a baseline namespace'] = await creation(cluster, NAMESPACES, undefined, manifest);
  }
  for (const place of [namespace, SYSTEM_NAMESPACE]) {
    if (!(await cluster.get(NAMESPACES, { name: place }))) continue;
    tries[place === namespace ? 'a heartbeat' : 'the lock'] = await creation(cluster, LEASES, place, { metadata });
  }
  if (creates(BUDGETS)) {
    const spec = { minAvailable: 0, selector: { matchLabels: MANAGED_BY } };
    tries['a disruption budget'] = await creation(cluster, BUDGETS, namespace, { metadata, spec });
  }
  if (creates(REPLICATION_CONTROLLERS)) {
    const template = podTemplate({ ...config, labels }, { role: 'dry-run' });
    const spec = { replicas: 1, selector: roleSelector('dry-run'), template };
    tries['a controller'] = await creation(cluster, REPLICATION_CONTROLLERS, namespace, { metadata, spec });
  }
  if (creates(PODS, '/eviction') && (await cluster.get(PODS, { namespace, name: PROBE }))) {
    const path = `${await cluster.pathOf(PODS, { namespace, name: PROBE })}/eviction`;
    const body = {
      apiVersion: await cluster.discover(BUDGETS),
      kind: 'Eviction',
      metadata: { namespace, name: PROBE },
    };
    tries['an eviction'] = { method: 'POST', path, body };
  }
  if (privileged) {
    const container = { securityContext: { privileged: true } };
    const spec = { securityContext: {}, volumes: [{ name: 'host', hostPath: { path: '/var/lib/kubelet' } }] };
    tries['a privileged pod'] = await podCreation(patient, privileged.namespace, { container, spec });
  }
  return { ...tries, ...(mayDrain(access) && (await cordoning(patient, namespace))) };
}

async function answersTo(patient: Patient, tries: DryRuns): Promise<{ what: string; answer: Answer }[]> {
  return together(Object.entries(tries).map(async ([what, each]) => ({ what, answer: await dryRun(patient, each) })));
}

/** An access review ignores admission, so each kind of write that a run makes is tried as a server dry run. */
export async function checkAdmission(patient: Patient, home: Home, privileged: Home | undefined): Promise<Outcome[]> {
  const answers = await answersTo(patient, await whatRunsDo(patient, home, privileged));
  const refused = answers.filter(({ answer }) => !isSuccess(answer));
  if (refused.length === 0) return [ok(`admits a namespace, a pod, ${answers.map(({ what }) => what).join(', ')}`)];
  return refused.map(({ what, answer }) =>
    problem(`${what} is refused: ${explanationOf(answer)}`, remedyOf(answer) ?? CHANGE_ADMISSION),
  );
}

/** Whether the API server stops this identity at what no scenario needs. Runs work either way. */
export async function checkConfinement(patient: Patient, name: string): Promise<Outcome> {
  const { cluster, access } = patient;
  const namespace = (own: string, level?: 'privileged'): Promise<Request> =>
    creation(cluster, NAMESPACES, undefined, namespaceManifest({ name: own, labels: MANAGED_BY }, {}, level));
  const answers = await answersTo(patient, {
    'create a pod in default': await podCreation(patient, 'default'),
    'create a namespace of any name': await namespace(`not-${name}`),
    ...(!access.allow.includes('privileged') && {
      'create a namespace for privileged pods': await namespace(`${name}-privileged`, 'privileged'),
    }),
  });
  const secrets = { where: { namespace: 'kube-system' }, group: '', resource: 'secrets', verb: 'get' };
  const excess = [
    ...answers.filter(({ answer }) => isSuccess(answer)).map(({ what }) => what),
    ...((await isAllowed(cluster, secrets)) ? ['read the Secrets in kube-system'] : []),
  ];
  if (excess.length === 0)
    return ok(`may not ${answers.map(({ what }) => what).join(', ')}, or read the Secrets in kube-system`);
  const message = `this identity may ${excess.join(', ')}`;
  if (await cluster.discover(POLICIES)) {
    return warning(
      message,
      'For unattended runs use an identity that has only what seatrial rbac prints, policy included.',
    );
  }
  return warning(
    `${message}. Kubernetes ${(await serverVersion(cluster)).version} is too old for the admission policy that would confine it`,
    "Upgrade to 1.30 or later and apply seatrial rbac again. Until then, guard its credentials like an administrator's.",
  );
}
