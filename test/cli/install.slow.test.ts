import { cpSync, existsSync, readdirSync, symlinkSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ROOT } from '../../infra/osls.ts';
import { cli, scratchFolder } from '../support/cli.ts';
import { condaEnv } from '../support/conda.ts';
import { useLab } from '../support/lab.ts';
import { example, exampleFiles, sourceWith, writeFiles } from '../support/own-scenarios.ts';

const lab = useLab({ nodes: 1 });
const scratch = scratchFolder(afterAll);
const repository = join(scratch, 'seatrial');
let tarball: string;

async function succeed(cwd: string, command: string[], env = {}) {
  const { status, stdout, stderr } = await cli([], { cwd, env, command });
  expect(status, `${command.join(' ')}\n${stdout}\n${stderr}`).toBe(0);
  return stdout;
}

// From a copy, since packing rebuilds the dist that other tests are running.
beforeAll(async () => {
  const files = (await succeed(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'])).split(
    '\0',
  );
  for (const file of files.filter((each) => each && existsSync(join(ROOT, each)))) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  const identity = '-c user.name=Test -c user.email=test@example.com -c commit.gpgsign=false';
  await succeed(repository, ['sh', '-ec', `git init -q; git add -A; git ${identity} commit -qm Copy`]);
  symlinkSync(join(ROOT, 'node_modules'), join(repository, 'node_modules'));
  writeFiles(repository, { 'dist/stale.js': '' });
  tarball = join(repository, (await succeed(repository, ['npm', 'pack', '--silent'])).trim());
});

async function nodeFolder(major: number) {
  if (process.versions.node.startsWith(`${major}.`)) return dirname(process.execPath);
  return join(await condaEnv('node', [`nodejs=${major}`]), 'bin');
}

/** Its own npm installs it, as a user's would. */
async function install(source: string, major: number) {
  const cwd = writeFiles(join(scratch, `${source}-${major}`), {
    'package.json': '{ "private": true, "type": "module" }',
  });
  const PATH = [
    await nodeFolder(major),
    ...process.env.PATH.split(delimiter).filter((each) => !each.includes('node_modules')),
  ];
  const env = { PATH: PATH.join(delimiter), npm_config_local_prefix: undefined, KUBECONFIG: lab().kubeconfig };
  const spec = source === 'git' ? `git+file://${repository}` : tarball;
  await succeed(cwd, ['npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', spec], env);
  const typed = (...command) => succeed(cwd, command, env);
  expect(await typed('node', '--version')).toMatch(new RegExp(`^v${major}\\.`));
  return { cwd, typed, seatrial: (...args) => typed('npx', '--no', 'seatrial', ...args) };
}

const verdictsIn = (json) => JSON.parse(json).results.map(({ scenario, verdict }) => `${scenario} ${verdict}`);

type Project = Awaited<ReturnType<typeof install>>;

function checkContents({ cwd }: Project) {
  const files = readdirSync(join(cwd, 'node_modules/seatrial'), { recursive: true, encoding: 'utf8' });
  expect(files).toEqual(expect.arrayContaining(['dist/types/sdk/index.d.ts', 'seatrial.schema.json', 'LICENSE']));
  expect(files.filter((file) => /^(test|lib|infra|functions)\b|\.test\.|stale/.test(file))).toEqual([]);
}

/** A built-in scenario, the manual's, and one whose error must be known for one of ours. */
async function checkRun({ cwd, seatrial }: Project) {
  const scenarios = ['terminal-pod-eviction', 'web-eviction', 'mine'];
  writeFiles(cwd, {
    ...exampleFiles(lab().image),
    'mine.ts': sourceWith("steps: () => [s.arrange('Look', async () => { throw new s.Unfit('not here'); })],"),
    'seatrial.yaml': JSON.stringify({
      scenarioFiles: ['web-eviction.ts', 'mine.ts'],
      clusters: [{ name: 'lab', image: lab().image, scenarios }],
    }),
  });
  expect(verdictsIn(await seatrial('run', '--json'))).toEqual([
    'terminal-pod-eviction passed',
    'web-eviction passed',
    'mine skipped',
  ]);
}

/** Node imports it, and tsc passes the manual's examples but not the engine's insides. */
async function checkImport(project: Project) {
  const script = "console.log(typeof (await import('seatrial')).scenario)";
  expect(await project.typed('node', '--input-type=module', '-e', script)).toBe('function\n');
  const compilerOptions = { strict: true, noEmit: true, module: 'nodenext', skipLibCheck: true };
  const cwd = writeFiles(join(project.cwd, 'typed'), {
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    ...Object.fromEntries(['web-eviction.ts', 'service-names.ts'].map((name) => [name, example(name)])),
    'a.ts': sourceWith().replace('async () => {}', 'async (run) => run.store'),
    'b.ts': sourceWith("footprint: 'none',"),
    'c.ts': sourceWith().replace('async () => {}', 'async (run) => (await run.list(s.PODS))[0].spec?.nodeNmae'),
  });
  const { stdout } = await cli([], { cwd, command: [join(ROOT, 'node_modules/.bin/tsc')] });
  expect(stdout.trim().split('\n')).toEqual([
    expect.stringMatching(/^a\.ts.*'store' does not exist on type 'Run'/),
    expect.stringMatching(/^b\.ts.*'footprint' does not exist/),
    expect.stringMatching(/^c\.ts.*'nodeNmae' does not exist/),
  ]);
}

// Both sources give the same files, so the demo, which boots a lab, runs once for each source and each Node.
test.concurrent.for([
  ['tarball', 20, 'run and demo'],
  ['git', 24, 'run and demo'],
  ['tarball', 24, 'run'],
  ['git', 20, 'run'],
])('from the %s on Node %i, it has its types and no tests, and passes %s', async ([source, major, commands]) => {
  const project = await install(source, major);
  checkContents(project);
  if (commands.includes('demo')) {
    const json = await project.seatrial('demo', 'concurrent-evictions', '--json');
    expect(verdictsIn(json)).toEqual(['concurrent-evictions passed']);
    await checkImport(project);
  }
  await checkRun(project);
});
