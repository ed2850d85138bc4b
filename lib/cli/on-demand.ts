/**
 * The Kubernetes client and the state machine interpreter take longer to load than all the rest, and most commands need
 * neither. The command line reaches them only through these modules.
 */
export const onDemand = {
  kubeconfig: () => import('../kubernetes/client/kubeconfig.ts'),
  connections: () => import('../run/execute/connections.ts'),
  localRunner: () => import('../workflow/run-locally.ts'),
};
