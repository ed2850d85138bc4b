import { join, relative } from 'node:path';
import { type BuildOptions, build, type Metafile } from 'esbuild';
import { zipSync } from 'fflate';
import { ROOT } from './osls.ts';

export interface Bundle {
  name: string;
  /** By their names in the package. */
  files: Record<string, Uint8Array>;
}

/** CommonJS dependencies call `require`, which an ES module lacks. */
const BANNER =
  "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);";
const OUT = 'bundles';

export const BUNDLING = {
  outExtension: { '.js': '.mjs' },
  bundle: true,
  splitting: true,
  platform: 'node',
  format: 'esm',
  target: 'node24',
  // The SDK's ES modules, of which only the commands in use are kept.
  mainFields: ['module', 'main'],
  banner: { js: BANNER },
} satisfies BuildOptions;

function reachableFrom(entry: string, outputs: Metafile['outputs']): string[] {
  const found = new Set([entry]);
  for (const file of found)
    for (const { path, external } of outputs[file]?.imports ?? []) if (!external) found.add(path);
  return [...found];
}

/** One build for all. What a function imports on demand, such as an SDK client, is a file that it loads only then. */
export async function bundleFunctions(names: readonly string[]): Promise<Bundle[]> {
  const { metafile, outputFiles } = await build({
    ...BUNDLING,
    absWorkingDir: ROOT,
    entryPoints: names.map((name) => `functions/${name}.ts`),
    outdir: OUT,
    metafile: true,
    write: false,
    logLevel: 'error',
  });
  return names.map((name) => {
    const outputs = reachableFrom(`${OUT}/${name}.mjs`, metafile.outputs);
    const files = outputFiles.filter(({ path }) => outputs.includes(relative(ROOT, path)));
    return {
      name,
      files: Object.fromEntries(files.map(({ path, contents }) => [relative(join(ROOT, OUT), path), contents])),
    };
  });
}

/** The same files give the same bytes. */
export function zipOf(files: Record<string, Uint8Array>): Uint8Array {
  const UNIX = 3;
  const READABLE_FILE = 0o100644 * 2 ** 16;
  return zipSync(files, { mtime: new Date(2020, 0, 1), os: UNIX, attrs: READABLE_FILE, level: 4 });
}
