import { systemClock } from '../base/clock.ts';
import { oneLine } from '../base/one-line.ts';
import { providersFor } from '../run/execute/providers-for.ts';
import { type Dependencies, SLICE_MS } from '../run/task.ts';
import { chosenStore } from './options/store.ts';

/** Runs a task in this process, and closes its connections afterwards. */
export async function atTerminal<T>(
  { store, ...given }: Pick<Dependencies, 'catalogue' | 'config' | 'interrupt'> & { store: string | undefined },
  work: (dependencies: Dependencies) => Promise<T>,
): Promise<T> {
  const { openConnections } = await import('../run/execute/connections.ts');
  const connections = openConnections(systemClock);
  const dependencies: Dependencies = {
    ...given,
    store: await chosenStore(store, given.config),
    clock: systemClock,
    origin: 'terminal',
    connect: connections.connect,
    providers: (cluster) => providersFor(cluster, 'terminal', systemClock, connections.connect),
    progress: (event) => void (event.type === 'message' && console.error(oneLine(event.message))),
    sliceMs: SLICE_MS,
  };
  return work(dependencies).finally(connections.close);
}
