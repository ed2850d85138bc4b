import { writeFile } from 'node:fs/promises';
import { basename, extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const SOURCE = fileURLToPath(new URL('../lib/results/report/browser', import.meta.url));
export const ASSETS_FILE = fileURLToPath(new URL('../lib/results/report/assets.generated.json', import.meta.url));

/** The pages' scripts and style as data, which reads the same from source, from dist and in a function's bundle. */
export async function reportAssets(): Promise<string> {
  const { outputFiles } = await build({
    absWorkingDir: SOURCE,
    entryPoints: ['fleet.ts', 'run.ts', 'style.css'],
    outdir: 'unwritten',
    bundle: true,
    minify: true,
    target: ['chrome110', 'firefox121', 'safari16'],
    write: false,
  });
  const assets = outputFiles.map(({ path, text }) => [basename(path, extname(path)), text.trim()]);
  return `${JSON.stringify(Object.fromEntries(assets), undefined, 2)}\n`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await writeFile(ASSETS_FILE, await reportAssets());
