import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, Trouble } from '../base/errors.ts';
import type { AuthenticatingConfig } from '../kubernetes/client/authenticating-config.ts';
import { parseKubeconfig } from '../kubernetes/client/kubeconfig.ts';
import { readSecret } from './secrets.ts';

const OWN_CREDENTIALS =
  "Give it a ServiceAccount's token or a client certificate instead, or reach an EKS cluster with the key eks.";
const FLATTEN = 'Store the output of: kubectl config view --minify --flatten';

/** Lambda has no plugins or files. On the command line, a secret must not run the user's programs or read their files. */
function checkSelfContained(kubeConfig: AuthenticatingConfig, source: string): void {
  const user = kubeConfig.getCurrentUser();
  const refuse = (need: string, remedy: string): never => {
    throw new Trouble(`${source} needs ${need}, which a Lambda function does not have`, { remedy });
  };
  const { exec, tokenFile } = kubeConfig.own;
  if (exec) refuse(`the exec plugin ${exec.command}`, OWN_CREDENTIALS);
  if (tokenFile) refuse('a token file', 'Put the token itself in the key token.');
  if (user?.authProvider) refuse(`the auth provider ${user.authProvider.name}`, OWN_CREDENTIALS);
  const file = kubeConfig.getCurrentCluster()?.caFile || user?.certFile || user?.keyFile;
  if (file) refuse(`the file ${file}`, FLATTEN);
}

async function read(secret: string, context: string | undefined): Promise<KubeConfig> {
  const source = `the kubeconfig in the secret ${secret}`;
  const text = await readSecret(secret);
  let kubeConfig: AuthenticatingConfig;
  try {
    kubeConfig = parseKubeconfig(text, source, context);
  } catch (error) {
    throw new Trouble(messageOf(error), { remedy: FLATTEN });
  }
  checkSelfContained(kubeConfig, source);
  return kubeConfig;
}

/** Reads the secret again whenever credentials are asked for, so that a rotation in the middle of a run does no harm. */
export async function secretKubeconfig(secret: string, context: string | undefined): Promise<KubeConfig> {
  const kubeConfig = await read(secret, context);
  const apply = kubeConfig.applyToHTTPSOptions.bind(kubeConfig);
  kubeConfig.applyToHTTPSOptions = async (options) => {
    // While the secret cannot be read, what it held may well still work, and a run may have to clean up with it.
    const latest = await read(secret, context).catch(() => undefined);
    // Another server's credentials are not for this one.
    if (latest && latest.getCurrentCluster()?.server === kubeConfig.getCurrentCluster()?.server) {
      Object.assign(kubeConfig, { clusters: latest.clusters, users: latest.users });
    }
    return apply(options);
  };
  return kubeConfig;
}
