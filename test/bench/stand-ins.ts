import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';

/** What is assumed for each of their answers. */
const SERVICE_LATENCY_MS = 50;

const CREDENTIALS = `<AccessKeyId>bench</AccessKeyId><SecretAccessKey>bench</SecretAccessKey><SessionToken>bench</SessionToken>`;

/** For a bucket's `serve`: STS, EKS, Secrets Manager, SNS, and API servers on which nothing of ours is left. */
export function standIns() {
  const published: string[] = [];

  function answerTo(url: string, body: string, server: string): [number, string | object] {
    const form = new URLSearchParams(body);
    if (form.get('Action') === 'AssumeRole') {
      const result = `<AssumeRoleResult><Credentials>${CREDENTIALS}</Credentials></AssumeRoleResult>`;
      return [200, `<AssumeRoleResponse>${result}</AssumeRoleResponse>`];
    }
    if (form.get('Action') === 'Publish') {
      published.push(form.get('Message'));
      return [200, '<PublishResponse><PublishResult/></PublishResponse>'];
    }
    if (body.includes('SecretId')) {
      const contexts = [{ name: 'it', context: { cluster: 'it' } }];
      const kubeconfig = { 'current-context': 'it', contexts, clusters: [{ name: 'it', cluster: { server } }] };
      return [200, { SecretString: JSON.stringify(kubeconfig) }];
    }
    if (url.startsWith('/clusters/')) return [200, { cluster: { endpoint: server } }];
    const [, lease] = /\/leases\/([\w-]+)/.exec(url) ?? [];
    if (lease) return [404, { kind: 'Status', reason: 'NotFound', code: 404, details: { name: lease } }];
    return [200, { items: [], metadata: { resourceVersion: '1' } }];
  }

  async function answer(request, response) {
    const [status, body] = answerTo(request.url, await text(request), `http://${request.headers.host}`);
    await setTimeout(SERVICE_LATENCY_MS);
    response.writeHead(status).end(typeof body === 'string' ? body : JSON.stringify(body));
  }
  return { answer, published };
}
