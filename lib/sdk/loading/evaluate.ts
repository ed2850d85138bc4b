import { randomUUID } from 'node:crypto';
import { isAbsolute, join } from 'node:path';
import { messageOf, UsageError } from '../../base/errors.ts';
import type { ScenarioDescription } from '../../engine/trial/describe.ts';
import type { Scenario } from '../../engine/trial/scenario.ts';
import { isScenario } from '../../engine/trial/scenario.ts';
import type { ManifestFile } from '../../kubernetes/objects/manifest-file.ts';
import * as api from '../index.ts';
import { manifestsReadBy } from '../manifests.ts';
import { adopt } from './adopt.ts';

/** What compiled code calls, with a folder, for the API. */
export const API_IN = '__seatrialIn';

/** A scenario file with all that it needs, as it travels to the functions. */
export interface Compiled {
  /** As errors name it. */
  file: string;
  code: string;
  /** By the path that the code gave, from the file's own folder. */
  manifests: Record<string, ManifestFile[]>;
  /** Of the scenarios that it exported when it was compiled. */
  descriptions: ScenarioDescription[];
}

async function exportsOf({ file, code }: Compiled, apiIn: (folder: string) => object): Promise<unknown[]> {
  const slot = `seatrial.api.${randomUUID()}`;
  const source = `const ${API_IN} = globalThis[Symbol.for('${slot}')]; ${code}\n//# sourceURL=${encodeURI(file)}`;
  Reflect.set(globalThis, Symbol.for(slot), apiIn);
  try {
    const module: object = await import(`data:text/javascript;base64,${Buffer.from(source).toString('base64')}`);
    // `module.exports = { a, b }` arrives as one default export.
    const within = (value: unknown): unknown[] => (isScenario(value) ? [value] : Object.values(value ?? {}));
    return Object.values(module).flatMap(within);
  } finally {
    Reflect.deleteProperty(globalThis, Symbol.for(slot));
  }
}

/**
 * Runs a compiled file, and returns the scenarios that it exports. Throws a UsageError that names the file. Manifests
 * that it lacks are fetched with `read` and added to it, but only while it loads, so the functions find the same ones.
 */
export async function evaluate(compiled: Compiled, read?: (path: string) => ManifestFile[]): Promise<Scenario[]> {
  const { file, manifests } = compiled;
  let isLoading = true;
  function manifestsAt(path: string): ManifestFile[] {
    const files = Object.hasOwn(manifests, path) ? manifests[path] : isLoading && read?.(path);
    if (!files) throw new UsageError(`${file}: the manifests ${path} must be named whatever the parameters`);
    manifests[path] = files;
    return files;
  }
  const apiIn = (folder: string): typeof api => ({
    ...api,
    applyManifests: manifestsReadBy((path) => manifestsAt(isAbsolute(path) ? path : join(folder, path))),
  });

  try {
    const definitions = [...new Set(await exportsOf(compiled, apiIn))].filter(isScenario);
    if (definitions.length === 0) throw new Error('exports no scenario. Write: export default scenario({ ... })');
    return definitions.map((definition) => adopt(definition, file));
  } catch (error) {
    // The address of the module is its whole text.
    const message = messageOf(error).replace(/data:text\/javascript;base64,[\w+/=]*/g, file);
    throw new UsageError(`${file}: ${message}`, { cause: error });
  } finally {
    isLoading = false;
  }
}
