import { messageOf } from '../base/errors.ts';
import { enterNamespaces } from './hub/enter.ts';
import { runHub } from './hub/hub.ts';
import { labFolder } from './lab-folder.ts';

// Runs as root, twice: `launch` makes the namespaces and leaves, and `hub` is their process 1.
const [role, dir] = process.argv.slice(2);

try {
  if (role === 'launch' && dir) await enterNamespaces(labFolder(dir));
  else if (role === 'hub' && dir && process.pid === 1) await runHub(labFolder(dir));
  else throw new Error('this program is started by `seatrial lab up`');
} catch (error) {
  console.error(messageOf(error));
  process.exit(1);
}
