import type { Config } from '../../config/config.ts';
import { openStore } from '../../store/open-store.ts';
import type { Store } from '../../store/store.ts';

export const DEFAULT_STORE = '.seatrial';

/** The store that --store names, else the configured one, else the usual folder. */
export function chosenStore(named: string | undefined, config: Config | undefined): Promise<Store> {
  return openStore(named ?? config?.store ?? DEFAULT_STORE);
}
