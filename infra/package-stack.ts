import { copyFile, mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Compiled } from '../lib/sdk/loading/evaluate.ts';
import { bundleHandler, zipOf } from './bundle.ts';
import { checkLimits, checkRunLimits } from './limits.ts';
import { osls, ROOT } from './osls.ts';
import { DEPLOYED_FUNCTIONS } from './stack/function-roles.ts';
import { stackSettings } from './stack/stack.ts';
import type { StackInput } from './stack/template.ts';

export const PACKAGE_FOLDER = '.serverless';

/** Writes the template and the functions' packages under `folder`, and returns the template's path. Contacts nothing. */
export async function packageStack(
  input: StackInput,
  compiled: Compiled[],
  region: string,
  folder: string,
): Promise<string> {
  checkRunLimits(input.config);
  const built = join(folder, '.build');
  await rm(built, { recursive: true, force: true });
  await mkdir(built, { recursive: true });
  if (resolve(folder) !== resolve(ROOT)) await copyFile(join(ROOT, 'serverless.yml'), join(folder, 'serverless.yml'));

  await writeFile(join(built, 'stack.json'), JSON.stringify(stackSettings(input, region), undefined, 2));
  const config = Buffer.from(JSON.stringify(input.config, undefined, 2));
  const scenarios = Buffer.from(JSON.stringify(compiled));
  for (const name of DEPLOYED_FUNCTIONS) {
    const { files } = await bundleHandler(`functions/${name}.ts`);
    await writeFile(
      join(built, `${name}.zip`),
      zipOf({ ...files, 'config.json': config, 'scenarios.json': scenarios }),
    );
  }
  await osls(folder, 'package');

  const template = join(folder, PACKAGE_FOLDER, 'cloudformation-template-update-stack.json');
  // osls uploads it without white space.
  checkLimits(JSON.stringify(JSON.parse(await readFile(template, 'utf8'))));
  return template;
}
