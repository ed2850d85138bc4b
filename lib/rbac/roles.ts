import type { Grant } from './grants.ts';

export interface PolicyRule {
  apiGroups: string[];
  resources: string[];
  resourceNames?: string[];
  verbs: string[];
}

/** One rule for each resource and name, in a fixed order, so that a diff shows only what changed. */
export function rulesOf(grants: Grant[]): PolicyRule[] {
  const rules = new Map<string, PolicyRule>();
  for (const { group, resource, name, verb } of grants) {
    const key = `${group} ${resource} ${name ?? ''}`;
    const verbs = [...new Set([...(rules.get(key)?.verbs ?? []), verb])].sort();
    rules.set(key, { apiGroups: [group], resources: [resource], ...(name && { resourceNames: [name] }), verbs });
  }
  return [...rules].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, rule]) => rule);
}
