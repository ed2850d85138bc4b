import type { ClusterConfig, Config } from '../../lib/config/config.ts';
import type { ConfigProblem } from '../../lib/config/plain-words.ts';
import { alertSecrets } from '../../lib/config/schemas/alerts.ts';

/* A role cannot name each cluster of a large fleet. `stack.namePatterns` says which wildcards may stand for them. */

/** An ARN is matched only by a pattern that is one, so that `*` cannot come to mean every role. */
function matches(pattern: string, name: string): boolean {
  const expression = new RegExp(`^${pattern.replace(/[.+$]/g, '\\$&').replaceAll('*', '.*')}$`);
  return pattern.startsWith('arn:') === name.startsWith('arn:') && expression.test(name);
}

/** The cluster with each name that a right is given on replaced. `kind` says what the right is for. */
function renamed(cluster: ClusterConfig, rename: (name: string, kind: string) => string): ClusterConfig {
  const { eks, kubeconfig, nodeRemoval, hooks } = structuredClone(cluster);
  if (eks) eks.name = rename(eks.name, 'eks.name');
  if (eks?.roleArn) eks.roleArn = rename(eks.roleArn, 'eks.roleArn');
  if (kubeconfig?.secret) kubeconfig.secret = rename(kubeconfig.secret, 'kubeconfig.secret');
  if (nodeRemoval?.roleArn) nodeRemoval.roleArn = rename(nodeRemoval.roleArn, 'nodeRemoval.roleArn');
  for (const [name, hook] of Object.entries(hooks))
    if (typeof hook === 'object') hook.function = rename(hook.function, `hooks.${name}`);
  return { ...cluster, eks, kubeconfig, nodeRemoval, hooks };
}

/** The configuration from which the roles' rights are written. */
export function withNamePatterns(config: Config): Config {
  const patternFor = (name: string): string => config.stack.namePatterns.find((each) => matches(each, name)) ?? name;
  return { ...config, clusters: config.clusters.map((cluster) => renamed(cluster, patternFor)) };
}

/** Each function has its own rights, and a pattern that spans two kinds of name would give one another's. */
export function patternProblems({ stack, clusters, alerts }: Config): ConfigProblem[] {
  const named = alertSecrets(alerts).map((name) => ({ name, kind: 'alerts' }));
  for (const cluster of clusters) {
    renamed(cluster, (name, kind) => {
      named.push({ name, kind });
      return name;
    });
  }
  // A secret's name and its ARN are the same secret.
  const bare = (name: string): string => name.replace(/^arn:.*:secret:/, '');
  return stack.namePatterns.flatMap((pattern, index) => {
    const covered = named.filter(({ name }) => matches(pattern, name) || matches(bare(pattern), bare(name)));
    const kinds = [...new Set(covered.map(({ kind }) => kind))];
    const path = ['stack', 'namePatterns', index];
    if (kinds.length === 0) return [{ path, message: 'matches no EKS cluster, secret, role or hook of this stack' }];
    const apart = kinds.filter((kind) => kind !== 'eks.name');
    const message = `matches names in ${apart.join(' and in ')}, whose rights must stay apart: make it narrower`;
    return apart.length > 1 ? [{ path, message }] : [];
  });
}
