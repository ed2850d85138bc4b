import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import * as z from 'zod';
import { MINUTE } from '../base/duration.ts';
import { together } from '../base/together.ts';
import { cleanupTimeoutOf } from '../config/cleanup-timeout.ts';
import type { ClusterConfig } from '../config/config.ts';
import { findCluster } from '../config/find.ts';
import { removeNamespace } from '../engine/clean-up/undo.ts';
import { NODE_ALLOWANCES } from '../engine/trial/allowances.ts';
import { copyPullSecret, type Home } from '../engine/trial/run-namespace.ts';
import type { PodSecurity } from '../engine/trial/scenario.ts';
import { APPLY_RBAC, wasRefused } from '../kubernetes/client/answers.ts';
import type { Cluster } from '../kubernetes/client/client.ts';
import { NAMESPACE_PREFIX } from '../kubernetes/objects/ownership.ts';
import { type Access, accessFor } from '../rbac/grants.ts';
import { identityOf } from '../run/preflight/identity.ts';
import { type Dependencies, task } from '../run/task.ts';
import { CHANGE_ADMISSION, checkAdmission, checkConfinement, type Patient } from './admission.ts';
import { checkConnection, checkRuns, judgeIdentity, judgeNodes, usableNodes } from './cluster.ts';
import {
  ASK_AGAIN,
  asProblem,
  CHECKS,
  type Check,
  type Diagnosis,
  type Finding,
  type Outcome,
  ok,
  unchecked,
} from './findings.ts';
import { checkPermissions } from './permissions.ts';
import { checkImage, checkKubelet, createProbe, makeHome } from './probe.ts';
import { checkStore } from './store.ts';

const CLUSTERS_AT_ONCE = 25;
/** With the wait for the pod, a fleet must fit into one invocation. */
const LONGEST_CLEAN_UP_MS = 2 * MINUTE;

/** Collects a cluster's findings. */
interface Chart {
  findings: Finding[];
  note(check: Check, outcomes: Outcome | Outcome[]): void;
  /** Notes a failure as a problem, and then gives undefined. */
  attempt<T>(check: Check, remedy: string, work: () => Promise<T>): Promise<T | undefined>;
  check(check: Check, remedy: string, work: () => Promise<Outcome | Outcome[]>): Promise<void>;
}

function openChart(): Chart {
  const chart: Chart = {
    findings: [],
    note(check, outcomes) {
      for (const { status, message, remedy } of [outcomes].flat())
        chart.findings.push({ check, status, message, remedy });
    },
    attempt: (check, remedy, work) =>
      work().catch((error: unknown) => void chart.note(check, asProblem(remedy)(error))),
    check: async (check, remedy, work) => chart.note(check, (await chart.attempt(check, remedy, work)) ?? []),
  };
  return chart;
}

async function examineNodes({ cluster, config, access }: Patient, chart: Chart): Promise<string[]> {
  const all = await usableNodes(cluster, config);
  const selector = access.allow.some((each) => NODE_ALLOWANCES.includes(each)) ? access.nodes : undefined;
  chart.note(
    'nodes',
    judgeNodes(all, selector ? { selector, ...(await usableNodes(cluster, config, selector)) } : undefined),
  );
  return all.usable;
}

/** Runs one real pod, since nothing else shows that the image can be pulled. False if the pod was not admitted. */
async function examinePod(
  { interrupt }: Dependencies,
  patient: Patient,
  chart: Chart,
  home: Home,
  nodes: string[],
): Promise<boolean> {
  const { config, access } = patient;
  const secrets = config.pods?.pullSecrets ?? [];
  const copied = await chart.attempt('image', APPLY_RBAC, () =>
    together(secrets.map((name) => copyPullSecret(home, name))),
  );
  const probe = await chart.attempt('admission', CHANGE_ADMISSION, () => createProbe(patient, home, nodes));
  const [node] = nodes;
  if (probe && copied && node) await chart.check('image', ASK_AGAIN, () => checkImage(patient, probe, interrupt));
  if (node && access.allow.includes('kubelet-api')) {
    await chart.check('kubelet', 'Check that the API server can reach the kubelets.', () =>
      checkKubelet(patient, node),
    );
  }
  return probe !== undefined;
}

/** The checks that need a namespace of ours, which is removed whatever they find. */
async function examineInside(dependencies: Dependencies, patient: Patient, chart: Chart, name: string): Promise<void> {
  const { cluster, access, clock } = patient;
  const nodes = (await chart.attempt('nodes', ASK_AGAIN, () => examineNodes(patient, chart))) ?? [];
  const made = new Set<string>();
  const enter = (namespace: string, level: PodSecurity): Promise<Home | undefined> =>
    chart.attempt('admission', CHANGE_ADMISSION, async () => {
      made.add(namespace);
      return makeHome(patient, namespace, level).catch((error: unknown) => {
        // With no answer, the namespace may exist all the same.
        if (wasRefused(error, 403)) made.delete(namespace);
        throw error;
      });
    });

  const home = await enter(name, 'restricted');
  const wantsPrivilege = home && access.podSecurity.includes('privileged');
  const privileged = wantsPrivilege ? await enter(`${name}-privileged`, 'privileged') : undefined;
  if (home) {
    const isAdmitted =
      (await examinePod(dependencies, patient, chart, home, nodes)) && !(wantsPrivilege && !privileged);
    await chart.check('admission', ASK_AGAIN, async () =>
      (await checkAdmission(patient, home, privileged)).filter(({ status }) => isAdmitted || status !== 'ok'),
    );
  }
  await chart.check('permissions', ASK_AGAIN, () => checkPermissions(cluster, access.grants, home?.namespace));

  const timeoutMs = Math.min(cleanupTimeoutOf(dependencies.config), LONGEST_CLEAN_UP_MS);
  await chart.check('clean-up', 'Run seatrial sweep, once what holds it is mended.', async () => {
    await together([...made].map((namespace) => removeNamespace({ cluster, clock, namespace, timeoutMs })));
    return ok(made.size > 0 ? `nothing is left of namespace ${[...made].join(' and ')}` : 'nothing was created');
  });
}

const ALWAYS: Check[] = ['identity', 'permissions', 'nodes', 'admission', 'image'];

async function examine(
  dependencies: Dependencies,
  config: ClusterConfig,
  access: Access,
): Promise<Diagnosis['clusters'][number]> {
  const chart = openChart();
  const cluster = await chart.attempt(
    'connection',
    "Check the cluster's kubeconfig or eks key.",
    async (): Promise<Cluster> => {
      const connection = await dependencies.connect(config);
      chart.note('connection', await checkConnection(connection));
      return connection;
    },
  );
  const uid = cluster && (await chart.attempt('identity', APPLY_RBAC, () => identityOf(cluster)));
  if (uid) chart.note('identity', judgeIdentity(config, uid));

  // Nothing is written to a cluster that may be the wrong one.
  const mayWrite = config.identity === undefined || config.identity.toLowerCase() === uid;
  if (cluster && mayWrite && !dependencies.interrupt?.aborted) {
    const patient = { cluster, config, access, clock: dependencies.clock };
    const name = `${NAMESPACE_PREFIX}doctor-${randomBytes(4).toString('hex')}`;
    await chart.check('runs', APPLY_RBAC, () => checkRuns(dependencies, cluster));
    await chart.check('confinement', ASK_AGAIN, () => checkConfinement(patient, name));
    await examineInside(dependencies, patient, chart, name);
  }
  for (const check of ALWAYS) {
    if (!chart.findings.some((each) => each.check === check)) chart.note(check, unchecked('not checked'));
  }
  const findings = CHECKS.flatMap((check) => chart.findings.filter((each) => each.check === check));
  return { name: config.name, uid, findings };
}

const requestSchema = z.object({ cluster: z.string().optional(), scenarios: z.array(z.string()).optional() });

/** Finds what would keep these scenarios from running. It throws only for a request that is wrong. */
export async function diagnose(dependencies: Dependencies, request: z.infer<typeof requestSchema>): Promise<Diagnosis> {
  const { catalogue, config } = dependencies;
  const chosen = request.cluster === undefined ? config.clusters : [findCluster(config, request.cluster)];
  const patients = chosen.map((cluster) => ({ cluster, access: accessFor(catalogue, cluster, request.scenarios) }));
  const [clusters, stored] = await Promise.all([
    pLimit(CLUSTERS_AT_ONCE).map(patients, ({ cluster, access }) => examine(dependencies, cluster, access)),
    checkStore(dependencies).catch(asProblem('Give --store a folder or bucket that can be written.')),
  ]);
  const store = { check: 'store', ...stored };
  const all = [store, ...clusters.flatMap(({ findings }) => findings)];
  return { healthy: all.every(({ status }) => status === 'ok' || status === 'warning'), clusters, store };
}

export const doctorTask = task(requestSchema, (request, dependencies) => diagnose(dependencies, request));
