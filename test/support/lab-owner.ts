// A program that owns a lab, as `seatrial demo` does. It prints the lab's folder, and on Ctrl-C uses the cluster first.
import { execFileSync } from 'node:child_process';
import { startLab } from '../../lib/lab/lab.ts';

const lab = await startLab({ nodes: 1, lifetime: 'attached', onProgress: console.error });
const kubectl = (...args: string[]) => execFileSync(lab.kubectl, ['--kubeconfig', lab.kubeconfig, ...args]).toString();
kubectl('run', 'sleeper', '--image', lab.image, '--', 'sleep', '9999');
kubectl('wait', '--for=condition=Ready', '--timeout=200s', 'pod/sleeper');

const staying = setInterval(() => undefined, 1000);
process.on('SIGINT', async () => {
  console.error(`after Ctrl-C: ${kubectl('exec', 'sleeper', '--', 'hostname')}`);
  await lab.stop();
  clearInterval(staying);
});
console.log(lab.dir);
