import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command } from 'commander';
import { UsageError } from '../../base/errors.ts';
import { shellCommand } from '../../base/shell.ts';
import { isLabRunning, openLab, startLab } from '../../lab/lab.ts';
import { DEFAULT_CLUSTER_DOMAIN, DEFAULT_PROXY_MODE, parseProxyMode } from '../../lab/network-options.ts';
import { MAX_NODES } from '../../lab/protocol.ts';
import { DEFAULT_VERSION } from '../../lab/version.ts';

interface UpOptions {
  kubernetes: string;
  nodes: string;
  dir?: string;
  vmNode?: true;
  kubeProxy: string;
  clusterDomain?: string;
}

const EXAMPLES = {
  lab: ['seatrial lab up', 'export KUBECONFIG="$(seatrial lab kubeconfig)"', 'seatrial lab down'],
  up: [
    'seatrial lab up',
    'seatrial lab up --kubernetes 1.33.4 --nodes 2 --dir old-lab',
    'seatrial lab up --kube-proxy nftables --cluster-domain corp.test',
    'seatrial lab up --vm-node',
  ],
  down: ['seatrial lab down', 'seatrial lab down --dir old-lab'],
  kubeconfig: ['kubectl --kubeconfig "$(seatrial lab kubeconfig)" get nodes'],
};

export function labCommand(): Command {
  const lab = withExamples(new Command('lab'), 'lab').description('run a real Kubernetes cluster on this machine');
  const subcommand = (name: keyof typeof EXAMPLES): Command =>
    withExamples(lab.command(name), name).option(
      '--dir <DIR>',
      "the lab's folder, for its kubeconfig and logs (default: ~/.local/state/seatrial/lab)",
    );

  subcommand('up')
    .description('start a lab and leave it running')
    .option('--kubernetes <VERSION>', 'the Kubernetes version', DEFAULT_VERSION)
    .option('--nodes <N>', `how many nodes, 0 to ${MAX_NODES}`, '3')
    .option('--vm-node', 'add node-vm, a virtual machine whose kernel has NFS')
    .option('--kube-proxy <MODE>', 'iptables, nftables, or none for no Services and no DNS', DEFAULT_PROXY_MODE)
    .option('--cluster-domain <DOMAIN>', `the domain of cluster DNS (default: ${DEFAULT_CLUSTER_DOMAIN})`)
    .action(up);
  subcommand('down').description('stop the lab; its logs stay').action(down);
  subcommand('kubeconfig')
    .description("print the path of the lab's kubeconfig")
    .action(async ({ dir }: { dir?: string }) => console.log((await openLab(labDir(dir))).kubeconfig));
  return lab;
}

async function up({ kubernetes, nodes, dir, vmNode, kubeProxy, clusterDomain }: UpOptions): Promise<void> {
  if (!/^\d+$/.test(nodes)) throw new UsageError(`--nodes takes a number from 0 to ${MAX_NODES}, not "${nodes}"`);
  const lab = await startLab({
    dir: labDir(dir),
    version: kubernetes,
    nodes: Number(nodes),
    vmNode,
    kubeProxy: parseProxyMode(kubeProxy),
    clusterDomain,
    lifetime: 'detached',
    onProgress: (line) => console.error(line),
  });
  console.log(`The lab is up.

  export KUBECONFIG=${shellCommand([lab.kubeconfig])}
  ${shellCommand([lab.kubectl, 'get', 'nodes'])}
  seatrial run --image ${lab.image}
  seatrial lab down${dir === undefined ? '' : ` --dir ${shellCommand([lab.dir])}`}`);
}

async function down({ dir }: { dir?: string }): Promise<void> {
  if (!(await isLabRunning(labDir(dir)))) return console.log(`No lab is running in ${labDir(dir)}.`);
  await (await openLab(labDir(dir))).stop();
  console.log('The lab is down.');
}

function labDir(dir: string | undefined): string {
  // An unset shell variable must not come to mean the current folder.
  if (dir === '') throw new UsageError('--dir is empty: name a folder');
  return resolve(dir ?? join(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'seatrial/lab'));
}

function withExamples(command: Command, name: keyof typeof EXAMPLES): Command {
  return command.addHelpText('after', `\nExamples:\n${EXAMPLES[name].map((line) => `  ${line}`).join('\n')}`);
}
