import { realpath } from 'node:fs/promises';
import { basename, dirname, relative } from 'node:path';
import type { BuildFailure, Plugin } from 'esbuild';
import { UsageError } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import * as api from '../index.ts';
import { API_IN } from './evaluate.ts';

/** CommonJS packages in the bundle call `require`, for Node's own modules. */
const BANNER = "const require = (await import('node:module')).createRequire(process.execPath);";

/**
 * `seatrial` is whichever Seatrial loads the file, and never another copy in node_modules: errors are told apart by
 * `instanceof`. Each folder gets its own view of it, so that paths are relative to the file that names them.
 */
function ourApi(home: string): Plugin {
  const name = 'seatrial';
  return {
    name,
    setup(build) {
      build.onResolve({ filter: /^seatrial$/ }, ({ resolveDir }) => ({
        path: relative(home, resolveDir) || '.',
        namespace: name,
      }));
      build.onLoad({ filter: /./, namespace: name }, ({ path }) => ({
        contents: `export const { ${Object.keys(api).join(', ')} } = ${API_IN}(${JSON.stringify(path)});`,
      }));
    },
  };
}

function complaintOf(file: string, { errors: [first] }: BuildFailure): string {
  const message = first?.text.replace(/"seatrial:[^"]*"/, '"seatrial"');
  if (!first?.location) return `${file}: does not compile: ${message}`;
  const { file: culprit, line, column } = first.location;
  const place = culprit === basename(file) ? file : `${file}: ${culprit}`;
  return `${place}:${line}:${column + 1}: does not compile: ${message}`;
}

/** A scenario file and all that it imports as one ES module. Types are dropped, not checked. */
export async function compile(file: string): Promise<string> {
  readTextFile(file, 'the scenario file');
  const { build } = await import('esbuild');
  const entry = await realpath(file);
  try {
    const { outputFiles } = await build({
      absWorkingDir: dirname(entry),
      entryPoints: [entry],
      bundle: true,
      platform: 'node',
      format: 'esm',
      target: 'node20',
      banner: { js: BANNER },
      // Packages give it to createRequire. It names no real place, since the functions would not have that.
      define: { 'import.meta.url': '"file:///scenario.mjs"' },
      plugins: [ourApi(dirname(entry))],
      write: false,
      logLevel: 'silent',
    });
    return outputFiles[0]?.text ?? '';
  } catch (error) {
    if (!(error instanceof Error && 'errors' in error)) throw error;
    throw new UsageError(complaintOf(file, error as BuildFailure), { cause: error });
  }
}
