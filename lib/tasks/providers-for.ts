import type { ClusterConfig } from '../config/config.ts';
import type { Providers } from '../providers/provider.ts';
import type { Dependencies } from './task.ts';

export function providersFor(_cluster: ClusterConfig, _origin: Dependencies['origin']): Providers {
  return {};
}
