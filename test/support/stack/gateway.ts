import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { arn } from './deployed.ts';
import type { Call } from './iam.ts';

const S3_ACTIONS = { GET: 'GetObject', HEAD: 'GetObject', PUT: 'PutObject', DELETE: 'DeleteObject' };

/** The IAM action and resource of a request. One that this does not know gets an action that no policy allows. */
function meaningOf(service, { method, url, headers }, body, secrets) {
  const { pathname, searchParams } = new URL(url, 'http://gateway');
  const [first, ...rest] = decodeURIComponent(pathname).slice(1).split('/');
  const form = new URLSearchParams(body);
  if (service === 's3') {
    const key = rest.join('/');
    if (key) return [`s3:${S3_ACTIONS[method]}`, `arn:aws:s3:::${first}/${key}`];
    if (searchParams.has('list-type')) return ['s3:ListBucket', `arn:aws:s3:::${first}`];
  }
  if (service === 'sts') return [`sts:${form.get('Action')}`, form.get('RoleArn')];
  if (service === 'sns') return [`sns:${form.get('Action')}`, form.get('TopicArn')];
  if (service === 'secretsmanager') {
    return [`secretsmanager:${headers['x-amz-target'].split('.')[1]}`, secrets[JSON.parse(body).SecretId]];
  }
  if (service === 'eks' && method === 'GET' && rest.length === 1) {
    return ['eks:DescribeCluster', arn('eks', `cluster/${rest[0]}`)];
  }
  return [`${service}:${method} ${pathname}`, '*'];
}

/**
 * The functions' one AWS endpoint. It notes who called what, and passes the request to moto. It answers EKS itself,
 * since moto's clusters have no address that leads anywhere.
 */
export async function startGateway(moto: string, eksEndpoints: Record<string, string>) {
  const calls: Call[] = [];
  /** By name, their ARNs. */
  const secrets: Record<string, string> = {};
  const roles = new Map<string, string>();
  const issued: string[] = [];

  async function handle(request, response) {
    const body = await buffer(request);
    const [, keyId, service] = /Credential=(\w+)\/\d+\/[\w-]+\/([\w-]+)/.exec(request.headers.authorization) ?? [];
    const [action, resource] = meaningOf(service, request, body.toString(), secrets);
    calls.push({ role: roles.get(keyId) ?? `the unknown key ${keyId}`, action, resource });
    if (action === 'eks:DescribeCluster') {
      const cluster = { status: 'ACTIVE', endpoint: eksEndpoints[resource.split('/')[1]] };
      return response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify({ cluster }));
    }
    const { expect: _, ...headers } = request.headers;
    const sent = forward(moto + request.url, { method: request.method, headers, agent: false }).end(body);
    const [answer] = await once(sent, 'response');
    const bytes = await buffer(answer);
    if (action === 'sts:AssumeRole') {
      const field = (name) => new RegExp(`<${name}>(.*?)</`).exec(bytes.toString())?.[1];
      roles.set(field('AccessKeyId'), resource);
      issued.push(field('SecretAccessKey'), field('SessionToken'));
    }
    return response.writeHead(answer.statusCode, answer.headers).end(bytes);
  }

  const server = createServer((request, response) => void handle(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    calls,
    secrets,
    /** Every secret key and session token handed out. */
    issued,
    /** The environment in which a process acts as that role. */
    actingAs(role: string) {
      const keyId = `ASIAROLE${String(roles.size).padStart(12, '0')}`;
      const [secret, token] = [`secret-of-${keyId}`.toLowerCase(), `token-of-${keyId}`.toLowerCase()];
      roles.set(keyId, role);
      issued.push(secret, token);
      return {
        AWS_ENDPOINT_URL: `http://127.0.0.1:${server.address().port}`,
        AWS_EC2_METADATA_DISABLED: 'true',
        AWS_ACCESS_KEY_ID: keyId,
        AWS_SECRET_ACCESS_KEY: secret,
        AWS_SESSION_TOKEN: token,
      };
    },
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}
