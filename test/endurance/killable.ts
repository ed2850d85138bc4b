import { AsyncLocalStorage } from 'node:async_hooks';
import type { Dependencies } from '../../lib/run/task.ts';

export interface CrashPoint {
  /** Which write to the cluster or a provider: its number, counted from 1 over the whole run, or the first that matches. */
  write: number | RegExp;
  when: 'before' | 'after';
}

/** Patches of a node or of the disruption lock go by what they do. */
function describePatch({ kind }, { name }, { spec }) {
  if (kind === 'Node' && spec?.unschedulable !== undefined)
    return `${spec.unschedulable ? 'cordon' : 'uncordon'} ${name}`;
  const isLock = name === 'seatrial-disruption' && spec?.holderIdentity !== undefined;
  return isLock ? `${spec.holderIdentity ? 'hold' : 'release'} the lock` : `patch ${kind} ${name}`;
}

function describeIntent(key: string) {
  const name = /\/intents\/(.+)\.json$/.exec(key)?.[1];
  return name && `intent ${name}`;
}

const never = () => new Promise<never>(() => {});

/**
 * A process notes in memory which deeds it is doing, and a real death clears that. So here a dead invocation's deed
 * ends, though its outcome is never stored.
 */
const silence = (isAboutDeed: boolean) => (isAboutDeed ? Promise.reject(new Error('the process was killed')) : never());

/**
 * Dependencies on which one invocation dies at a crash point. From that instant, nothing that the invocation asks of the
 * store, the cluster or a provider is done or answered, and none of its `finally` blocks runs. What it had already sent
 * still arrives.
 */
export function killable(real: Dependencies, point: CrashPoint | undefined) {
  const invocations = new AsyncLocalStorage<{ dead: boolean; die(): void }>();
  const writes: string[] = [];
  const state = { killedAt: undefined as string | undefined };

  let isReached = false;
  function isCrashPoint(write: string): boolean {
    // An intent goes to the store, so it has no number: the matrix kills on both sides of it already.
    const number = write.startsWith('intent') ? undefined : writes.push(write);
    if (!point || isReached) return false;
    isReached = point.write instanceof RegExp ? point.write.test(write) : point.write === number;
    return isReached;
  }

  const guard =
    (call, describeWrite = (..._args): string | undefined => undefined) =>
    async (...args) => {
      const invocation = invocations.getStore();
      const write = describeWrite(...args);
      const isAboutDeed =
        Boolean(write?.startsWith('provider')) || (call === real.store.put && args[0].includes('/deeds/'));
      if (invocation?.dead) return silence(isAboutDeed);
      const isFatal = write !== undefined && isCrashPoint(write);
      const die = () => {
        state.killedAt = `${point?.when} ${write}`;
        invocation?.die();
        return silence(isAboutDeed);
      };
      if (isFatal && point?.when === 'before') {
        if (writes.at(-1) === write) writes.splice(-1, 1, `not ${write}`);
        return die();
      }
      const [outcome] = await Promise.allSettled([call(...args)]);
      if (isFatal) return die();
      if (invocation?.dead) return silence(isAboutDeed);
      return outcome.status === 'fulfilled' ? outcome.value : Promise.reject(outcome.reason);
    };

  const guardAll = (object, describers) => ({
    ...object,
    ...Object.fromEntries(Object.entries(describers).map(([name, describe]) => [name, guard(object[name], describe)])),
  });
  const reads = (...names) => Object.fromEntries(names.map((name) => [name, undefined]));
  const request = ({ method, path }) =>
    method === 'GET' ? undefined : `${method} ${path.split('/').slice(-2).join('/')}`;
  const deed = (hook, name) => hook && guardAll(hook, { run: () => `provider ${name}` });
  const remover = (found) =>
    found && { ...guardAll(found, { remove: () => 'provider remove' }), restore: deed(found.restore, 'restore') };

  const dependencies: Dependencies = {
    ...real,
    // Or a dead invocation's loops would go on for the rest of the matrix.
    clock: guardAll(real.clock, reads('sleep')),
    store: guardAll(real.store, { ...reads('get', 'put', 'swap', 'delete', 'list'), create: describeIntent }),
    connect: async (config) =>
      guardAll(await real.connect(config), {
        ...reads('get', 'list'),
        send: request,
        sendOnce: request,
        json: request,
        create: ({ kind }, { metadata }) => `create ${kind} ${metadata.name}`,
        patch: describePatch,
        delete: ({ kind }, { name }) => `delete ${kind} ${name}`,
      }),
    providers(config) {
      const providers = real.providers(config);
      return {
        ...providers,
        hook: (name) => deed(providers.hook(name), name),
        remover: (name) => remover(providers.remover(name)),
        removerFor: (node) => remover(providers.removerFor(node)),
      };
    },
  };

  /** For the workflow: runs an invocation, which fails as a killed Lambda's does. */
  const around = (_event, invoke) =>
    new Promise((resolve, reject) => {
      const invocation = {
        dead: false,
        die() {
          invocation.dead = true;
          reject(Object.assign(new Error('the process was killed'), { name: 'Lambda.Unknown' }));
        },
      };
      invocations.run(invocation, invoke).then(resolve, reject);
    });

  return { dependencies, around, writes, state };
}
