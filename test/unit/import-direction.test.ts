import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect, test } from 'vitest';

/** A folder may import from those in the rows below it. */
const LAYERS = [
  ['functions', 'infra', 'lib/cli'],
  ['lib/user-scenarios'],
  ['lib/workflow', 'lib/lab', 'lib/access'],
  ['lib/tasks', 'lib/api'],
  ['lib/report', 'lib/scenarios', 'lib/guards'],
  ['lib/steps'],
  ['lib/kit'],
  ['lib/engine', 'lib/config', 'lib/providers', 'lib/aws', 'lib/history', 'lib/alerts'],
  ['lib/invariants'],
  ['lib/timeline'],
  ['lib/cluster', 'lib/store'],
  ['lib/objects'],
  ['lib/base'],
];
/** The folders of this row share types and schemas. Biome forbids a cycle among their files. */
const SHARED_ROW = LAYERS.findIndex((folders) => folders.includes('lib/engine'));

/** What a judge may load. None of it does I/O or reads a clock. */
const PURE =
  /^(lib\/(invariants|objects)\/|lib\/timeline\/(entries|timeline)\.ts|lib\/base\/(duration|wording|digest|group-by)\.ts)/;

const folderOf = (file) =>
  file
    .split('/')
    .slice(0, file.startsWith('lib/') ? 2 : 1)
    .join('/');
const layerOf = (file) => LAYERS.findIndex((folders) => folders.includes(folderOf(file)));

function faultsOf(file, source) {
  if (layerOf(file) < 0) return [`${folderOf(file)} is in no layer`];
  const imports = [...source.matchAll(/(?:import (type )?[^;']*?from|import\(?) ?'([^']+)'/g)].map(
    ([, typeOnly, name]) => ({
      typeOnly,
      name: name.startsWith('.') ? normalize(join(dirname(file), name)) : name,
      isOurs: name.startsWith('.'),
    }),
  );
  const upward = imports.filter(
    ({ name, isOurs }) =>
      isOurs &&
      folderOf(name) !== folderOf(file) &&
      layerOf(name) <= layerOf(file) - Number(layerOf(file) === SHARED_ROW),
  );
  const isJudge = folderOf(file) === 'lib/invariants';
  const impure = imports.filter(({ name, typeOnly }) => isJudge && !typeOnly && !PURE.test(name) && name !== 'semver');
  const clocks =
    isJudge && /Date\.now|new Date\(\)|Math\.random|process\./.test(source)
      ? ['reads the clock or the environment']
      : [];
  return [...[...upward, ...impure].map(({ name }) => `imports ${name}`), ...clocks].map((fault) => `${file} ${fault}`);
}

test('imports point one way, and invariants do no I/O', () => {
  const root = new URL('../../', import.meta.url).pathname;
  const files = ['functions', 'infra', 'lib']
    .flatMap((top) =>
      readdirSync(join(root, top), { recursive: true, encoding: 'utf8' }).map((file) => join(top, file)),
    )
    .filter((file) => file.endsWith('.ts'));
  expect(files).toContain('lib/engine/verdict.ts');
  expect(files.flatMap((file) => faultsOf(file, readFileSync(join(root, file), 'utf8')))).toEqual([]);
});

test.for([
  ['lib/engine/a.ts', "import type { A } from '../tasks/task.ts';"],
  ['lib/cli/a.ts', "const { a } = await import('../../infra/a.ts');"],
  ['lib/invariants/a.ts', "import {\n  readFile,\n} from 'node:fs';"],
  ['lib/invariants/a.ts', 'const now = Date.now();'],
  ['lib/new/a.ts', ''],
])('the check finds the fault in %s: %s', ([file, source]) => {
  expect(faultsOf(file, source)).toHaveLength(1);
});
