export const HOOKS = ['upgrade', 'remove-node', 'restore-node', 'restart-kubelet'] as const;
export type HookName = (typeof HOOKS)[number];

/** How a cluster's machines are removed and its upgrades followed. */
export type Providers = object;
