import { systemClock } from '../../lib/base/clock.ts';
import { openConnections } from '../../lib/run/execute/connections.ts';
import { providersFor } from '../../lib/run/execute/providers-for.ts';
import type { ClusterDependencies } from './dependencies.ts';

/** In a file of its own, so that the functions which only use the store do not load the Kubernetes client. */
export const CLUSTER_ACCESS: ClusterDependencies = {
  connect: openConnections(systemClock, { origin: 'aws' }).connect,
  providers: (cluster) => providersFor(cluster, 'aws'),
};
