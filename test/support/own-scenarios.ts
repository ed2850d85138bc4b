import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_IMAGE } from '../../lib/config/config.ts';
import { builtInScenarios } from '../../lib/scenarios/catalogue.ts';
import { loadScenarios } from '../../lib/sdk/loading/load.ts';
import { scratchFolder } from './cli.ts';

export const example = (name: string) => readFileSync(new URL(`../../docs/examples/${name}`, import.meta.url), 'utf8');

/** The manual's example as a user would copy it, but for the image, since the lab can pull none. */
export const exampleFiles = (image = DEFAULT_IMAGE) => ({
  'web-eviction.ts': example('web-eviction.ts'),
  'web.yaml': example('web.yaml').replace(DEFAULT_IMAGE, image),
});

export function writeFiles(folder: string, files: Record<string, string | Uint8Array>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** A file with one scenario. `more` is source text for keys that replace the usual ones, and `s` is the API. */
export const sourceWith = (more = '') => `import * as s from 'seatrial';
export default s.scenario({
  name: 'mine',
  summary: 'Mine.',
  steps: () => [s.observe('Look', async () => {})],
  invariants: () => [{ id: 'fine', guarantee: 'all is well', kind: 'safety', judge: () => s.held('fine') }],
  ${more}
});`;

/** The scenarios of `mine.ts` among these files. */
export async function loadMine(files: Record<string, string | Uint8Array>) {
  const folder = writeFiles(scratchFolder(), files);
  const { catalogue, compiled } = await loadScenarios(builtInScenarios, [join(folder, 'mine.ts')]);
  const scenarios = catalogue.slice(builtInScenarios.length);
  return { scenario: scenarios[0], scenarios, compiled, folder };
}
