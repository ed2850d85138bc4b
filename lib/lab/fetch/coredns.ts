import { chmod, copyFile, mkdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { run } from '../subprocess.ts';
import { type Cache, cached, recipeName } from './cache.ts';
import { GO_ARCH, type Image, writeImages } from './images.ts';
import { chooseSource, type Downloads, downloadVerified, installFromConda, type Source } from './sources.ts';

/** The version that conda-forge has. It reads Endpoints and both versions of EndpointSlices, so it suits every lab. */
const VERSION = '1.8.4';
export const COREDNS_IMAGE = `lab.invalid/coredns:${VERSION}`;
const IMAGE: Image = { name: COREDNS_IMAGE, config: { Entrypoint: ['/coredns'] } };

const COREDNS_DOWNLOADS: Downloads = {
  variable: 'SEATRIAL_COREDNS_DOWNLOADS',
  official: 'https://github.com/coredns/coredns/releases/download',
};

/** Returns the path of an image archive. The program is linked statically, so the image holds nothing else. */
export async function fetchCoreDns(cache: Cache, source: Source = chooseSource(COREDNS_DOWNLOADS)): Promise<string> {
  const dir = await cached(cache, recipeName('coredns', [GO_ARCH, IMAGE]), async (dir) => {
    const work = join(dir, 'work');
    const [bin, root] = [join(work, 'bin'), join(work, 'root')];
    await mkdir(root, { recursive: true });
    const what = `CoreDNS ${VERSION}`;
    if (source.kind === 'conda') {
      cache.progress(`Fetching ${what} from conda-forge with ${basename(source.program)}`);
      const packages = { what, specs: [`coredns==${VERSION}`], programs: ['coredns'], alternative: COREDNS_DOWNLOADS };
      await installFromConda(source.program, packages, work);
    } else {
      cache.progress(`Fetching ${what} from ${source.url}`);
      const url = `${source.url}/v${VERSION}/coredns_${VERSION}_linux_${GO_ARCH}.tgz`;
      const input = await downloadVerified(url, `Set ${COREDNS_DOWNLOADS.variable} to a mirror that has it.`);
      await mkdir(bin);
      await run(['tar', '-C', bin, '-xzf', '-', 'coredns'], { input });
    }
    await copyFile(join(bin, 'coredns'), join(root, 'coredns'));
    await chmod(join(root, 'coredns'), 0o755);
    await writeImages(root, [IMAGE], join(dir, 'image.tar'));
    await rm(work, { recursive: true });
  });
  return join(dir, 'image.tar');
}
