import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';
import { BUNDLING, builtInsStayLazy } from './bundle.ts';
import { slimLibraries, UNUSED_ANYWHERE } from './slim-libraries.ts';

// Loading the libraries file by file would take a second at every start. The external ones are loaded on demand.
const { metafile } = await build({
  ...BUNDLING,
  entryPoints: { cli: 'lib/cli/main.ts', index: 'lib/sdk/index.ts', 'lab-hub': 'lib/lab/hub-main.ts' },
  outdir: 'dist',
  outExtension: {},
  target: 'node20',
  external: ['@aws-sdk/*', '@smithy/*', 'esbuild'],
  plugins: [builtInsStayLazy, slimLibraries(UNUSED_ANYWHERE)],
  metafile: true,
  logLevel: 'warning',
});

const bundled = Object.keys(metafile.inputs).flatMap(
  (file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [],
);
const licences = [...new Set(bundled)].sort().flatMap((folder) =>
  readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => `${folder.split('node_modules/').at(-1)}\n\n${readFileSync(`${folder}/${file}`, 'utf8')}`),
);
writeFileSync('dist/THIRD-PARTY-LICENSES.txt', licences.join('\n\n'));
