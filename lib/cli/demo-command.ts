import { Command } from 'commander';
import { configSchema } from '../config/config.ts';
import type { Catalogue } from '../engine/scenario.ts';
import { startLab } from '../lab/lab.ts';
import { labProviders } from '../lab/lab-providers.ts';
import { DEFAULT_VERSION } from '../lab/version.ts';
import { select } from '../tasks/select.ts';
import { execute, type OutputOptions, withOutputOptions } from './execute.ts';
import { againWith } from './news.ts';
import { parseSettings } from './options.ts';

const HELP = `
Examples:
  seatrial demo
  seatrial demo --kubernetes 1.33.4
  seatrial demo eviction-budget --json`;

type DemoOptions = OutputOptions & { kubernetes?: string };

async function demo(catalogue: Catalogue, names: string[], options: DemoOptions): Promise<void> {
  const request = { scenarios: names.length > 0 ? names : undefined, params: parseSettings(options.set) };
  const cluster = { name: 'lab', allow: ['kubelet-api'], scenarios: catalogue.map(({ name }) => name) };
  select({ catalogue, config: configSchema.parse({ clusters: [cluster] }), origin: 'terminal' }, request);

  const onProgress = (line: string): void => console.error(line);
  const lab = await startLab({ lifetime: 'attached', version: options.kubernetes, onProgress });
  try {
    const config = configSchema.parse({
      clusters: [{ ...cluster, image: lab.image, kubeconfig: { path: lab.kubeconfig } }],
    });
    const parting = 'Exiting. The lab ends with this process.';
    process.exitCode = await execute(
      { catalogue, config, request, providers: () => labProviders(lab), parting, again: againWith('demo', options) },
      options,
    );
  } finally {
    await lab.stop();
  }
}

export function demoCommand(catalogue: Catalogue): Command {
  const command = new Command('demo')
    .description('boot a real Kubernetes cluster on this machine, run every scenario that it can, and remove it')
    .argument('[scenario...]', 'default: all')
    .option('--kubernetes <version>', `the lab's version (default: ${DEFAULT_VERSION})`);
  return withOutputOptions(command)
    .addHelpText('after', HELP)
    .action((names: string[], options: DemoOptions) => demo(catalogue, names, options));
}
