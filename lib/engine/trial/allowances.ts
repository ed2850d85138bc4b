export const ALLOWANCES = ['kubelet-api', 'privileged', 'restart', 'drain', 'remove-node', 'upgrade'] as const;
export type Allowance = (typeof ALLOWANCES)[number];

/** These act on nodes, so the user must say which. */
export const NODE_ALLOWANCES: readonly Allowance[] = ['privileged', 'drain', 'remove-node'];
