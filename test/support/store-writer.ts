import { openStore } from '../../lib/store/open-store.ts';

/* A process that adds 1 to the number under the key "count", `times` times, with `padding` bytes after it. */

const [location, times, padding] = process.argv.slice(2);
const store = await openStore(location);
for (let added = 0; added < Number(times); ) {
  const { body, version } = await store.get('count');
  if (await store.swap('count', `${Number.parseInt(body, 10) + 1} ${'x'.repeat(Number(padding))}.`, version)) {
    added++;
    process.stdout.write('+');
  }
}
