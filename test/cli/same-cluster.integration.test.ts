import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, test, vi } from 'vitest';
import { atTerminal } from '../../lib/cli/at-terminal.ts';
import { effectiveConfig } from '../../lib/cli/options/cluster.ts';
import { configSchema } from '../../lib/config/config.ts';
import { loadKubeconfig } from '../../lib/kubernetes/client/kubeconfig.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { cli, scratchFolder } from '../support/cli.ts';

const [STAGING, PROD] = ['https://127.0.0.1:9/staging', 'https://127.0.0.1:9/prod'];
const DRAIN = { allow: ['drain'], nodes: 'pool=canary' };
const EKS = { eks: { name: 'staging', region: 'eu-west-1' } };
let cwd;

/** The first context is the current one. */
function kubeconfig(file, servers) {
  const names = Object.keys(servers);
  const contexts = names.map((name) => ({ name, context: { cluster: name } }));
  const clusters = names.map((name) => ({ name, cluster: { server: servers[name] } }));
  writeFileSync(join(cwd, file), JSON.stringify({ 'current-context': names[0], contexts, clusters }));
}

function configure(keys) {
  writeFileSync(join(cwd, 'seatrial.yaml'), JSON.stringify({ clusters: [{ name: 'staging', ...keys }] }));
  return join(cwd, 'seatrial.yaml');
}

beforeEach(() => {
  cwd = scratchFolder();
  kubeconfig('all', { prod: PROD, stg: STAGING, 'stg-admin': STAGING });
  kubeconfig('only-prod', { default: PROD });
  kubeconfig('only-staging', { default: STAGING });
  kubeconfig('named', { staging: STAGING });
  vi.stubEnv('KUBECONFIG', join(cwd, 'all'));
  return vi.unstubAllEnvs;
});

async function serverReached(keys, { kubeconfig: file, ...options }) {
  const given = { ...options, config: configure({ ...DRAIN, ...keys }), kubeconfig: file && join(cwd, file) };
  const { clusters } = await effectiveConfig(given, builtInScenarios, 'disrupt');
  return (await loadKubeconfig(clusters[0].kubeconfig ?? {})).getCurrentCluster().server;
}

const STG = { kubeconfig: { context: 'stg' } };
const OWN_FILE = { kubeconfig: { path: 'only-staging' } };

test.for([
  [STG, { kubeconfig: 'all' }],
  [STG, { context: 'stg-admin' }],
  [OWN_FILE, {}],
  [OWN_FILE, { context: 'stg', kubeconfig: 'all' }],
  [{ kubeconfig: { path: 'absent', context: 'stg' } }, { kubeconfig: 'all' }],
  [{}, { kubeconfig: 'named' }],
  [EKS, { cluster: 'staging', context: 'stg' }],
])('with %j and the options %j, staging is reached', async ([keys, options]) => {
  expect(await serverReached(keys, options)).toBe(STAGING);
});

test.for([
  [STG, { kubeconfig: 'only-prod' }, 'unknown context "stg"'],
  [STG, { context: 'prod' }, 'context "prod" has a different API server'],
  [STG, { cluster: 'staging', context: 'prod' }, 'has a different API server'],
  [OWN_FILE, { kubeconfig: 'only-prod' }, 'has a different API server'],
  [
    { kubeconfig: { path: 'only-staging', context: 'default' } },
    { kubeconfig: 'only-prod' },
    'has a different API server',
  ],
  [
    { kubeconfig: { path: 'absent', context: 'stg' } },
    { cluster: 'staging', kubeconfig: 'all', context: 'prod' },
    'has a different API server',
  ],
  [{}, {}, `context "prod" is not known to be cluster staging, so that cluster's settings (allow: drain)`],
  [{ kubeconfig: { path: 'all' } }, {}, 'is not known to be cluster staging'],
  [EKS, { cluster: 'staging', kubeconfig: 'all' }, 'give both --cluster and --context'],
  [EKS, { context: 'prod' }, 'is not known to be cluster staging'],
  [{ kubeconfig: { secret: 'staging' } }, { kubeconfig: 'all' }, 'is not known to be cluster staging'],
  [{ ...STG, hooks: { upgrade: 'true' } }, { context: 'prod', allow: ['upgrade'] }, '(hooks: upgrade)'],
  [{ ...STG, nodeRemoval: { provider: 'karpenter' } }, { context: 'prod', allow: ['remove-node'] }, '(nodeRemoval)'],
])('with %j and the options %j, production is not reached', async ([keys, options, message]) => {
  await expect(serverReached(keys, options)).rejects.toMatchObject({
    name: 'UsageError',
    message: expect.stringContaining(message),
  });
});

test.for([
  [{ ...STG, allow: ['kubelet-api'], hooks: { upgrade: 'true' } }, {}],
  [STG, { allow: ['drain'] }],
  [{ ...STG, identity: '00000000-0000-4000-8000-000000000000' }, {}],
])('with %j and %j, no setting is at risk, and --context goes where it says', async ([keys, options]) => {
  expect(await serverReached(keys, { ...options, context: 'prod' })).toBe(PROD);
});

test.for(['run', 'run --dry-run', 'doctor', 'sweep', 'uninstall'])('seatrial %s checks it', async (command) => {
  configure({ ...DRAIN, ...STG, hooks: { 'restore-node': 'true' } });
  const ended = await cli([...command.split(' '), '--context', 'prod'], { cwd, env: { KUBECONFIG: join(cwd, 'all') } });
  expect(ended).toMatchObject({ status: 2, stderr: expect.stringContaining('has a different API server') });
});

describe("a hook's kubectl", () => {
  /** The context that kubectl would use: the first file that names one decides. */
  async function contextOf(hookOf) {
    const lines = [];
    await hookOf('upgrade').run({
      begin: async () => ({ ended() {} }),
      runId: 'run',
      cluster: 'staging',
      say: (line) => lines.push(line),
    });
    return JSON.parse(lines[0].replace('upgrade hook: ', ''))['current-context'];
  }
  const configWith = (keys) =>
    configSchema.parse({
      clusters: [{ name: 'staging', hooks: { upgrade: 'cat "$(echo "$KUBECONFIG" | cut -d: -f1)"' }, ...keys }],
    });

  test.for([
    [EKS, STAGING, 'stg'],
    [{ kubeconfig: { secret: 'staging', context: 'prod' } }, STAGING, 'stg'],
    [EKS, 'https://127.0.0.1:9/other', 'seatrial-found-no-context-for-staging'],
  ])('on a cluster with %j at %s gets the context %s, not the current one', async ([keys, server, expected]) => {
    kubeconfig('reached', { reached: server });
    const connect = async () => ({ kubeConfig: await loadKubeconfig({ path: join(cwd, 'reached') }) });
    const { hook } = providersFor(configWith(keys).clusters[0], 'terminal', undefined, connect);
    expect(await contextOf(hook)).toBe(expected);
  });

  test("stays with the run's cluster when someone switches the current context", async () => {
    const config = configWith({});
    kubeconfig('all', { stg: STAGING, prod: PROD });
    const context = await atTerminal({ catalogue: [], config, store: cwd }, async ({ connect, providers }) => {
      await connect(config.clusters[0]);
      kubeconfig('all', { prod: PROD, stg: STAGING });
      return contextOf(providers(config.clusters[0]).hook);
    });
    expect(context).toBe('stg');
  });
});
