import { readFile } from 'node:fs/promises';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, Trouble } from '../../base/errors.ts';
import { decodeText } from '../../base/text-file.ts';
import { type Exec, execPlugin, type Plugin, SIGN_IN_AGAIN } from './exec-plugin.ts';
import { pluginOutput } from './plugin-output.ts';

/** The parts of a kubeconfig's user that the client library handles badly or not at all. */
export interface OwnAuthentication {
  exec?: Exec | undefined;
  tokenFile?: string | undefined;
  groups?: string[] | undefined;
}

/** Whatever asks the library for credentials, exec and port-forward included, gets these too. */
export class AuthenticatingConfig extends KubeConfig {
  readonly own: OwnAuthentication;
  readonly #plugin: Plugin | undefined;
  readonly #showOutput = pluginOutput('auth provider');

  constructor(own: OwnAuthentication, cluster: object) {
    super();
    this.own = own;
    this.#plugin = own.exec && execPlugin(own.exec, cluster);
  }

  override async applyToHTTPSOptions(options: Parameters<KubeConfig['applyToHTTPSOptions']>[0]): Promise<void> {
    const { tokenFile, groups } = this.own;
    const credential = await this.#plugin?.credential();
    // Read each time, since it is rotated.
    const token = tokenFile
      ? decodeText(await readFile(tokenFile), `the token file ${tokenFile}`).trim()
      : credential?.token;
    const { clientCertificateData: cert, clientKeyData: key } = credential ?? {};
    const headers = {
      ...options.headers,
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(groups?.length && { 'Impersonate-Group': groups }),
    };
    Object.assign(options, { headers }, cert && ({ cert, key } satisfies RequestOptions));
    await super.applyToHTTPSOptions(options).catch((error: unknown) => {
      const provider = this.getCurrentUser()?.authProvider?.name;
      if (!provider) throw error;
      // The library runs an auth provider's command itself, and its error quotes the arguments and the output.
      this.#showOutput(messageOf(error));
      throw new Trouble(
        `the kubeconfig's auth provider ${provider} failed; its output is on standard error, and is not stored`,
        { remedy: SIGN_IN_AGAIN },
      );
    });
  }

  forgetCredential(): void {
    this.#plugin?.forget();
  }
}
