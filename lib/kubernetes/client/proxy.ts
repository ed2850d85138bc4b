import { BlockList, isIP } from 'node:net';

function isInRange(host: string, range: string): boolean {
  const [address = '', bits] = range.split('/');
  const family = isIP(address) === 6 ? 'ipv6' : 'ipv4';
  const list = new BlockList();
  try {
    list.addSubnet(address, Number(bits), family);
    return list.check(host, family);
  } catch {
    return false;
  }
}

function isExempt(host: string, port: string, entry: string): boolean {
  if (entry === '*' || entry === host) return true;
  if (entry.includes('/')) return isInRange(host, entry);
  const [, name = '', onlyPort = port] = /^\*?\[?(.*?)\]?(?::(\d+))?$/.exec(entry) ?? [];
  return onlyPort === port && (host === name || host.endsWith(name.startsWith('.') ? name : `.${name}`));
}

/**
 * The environment's proxy for an HTTPS server, by kubectl's rules. Node's libraries for this know neither address
 * ranges nor that a domain covers its subdomains, and those are how clusters are listed in NO_PROXY.
 */
export function proxyFromEnvironment(server: URL): string | undefined {
  const { env } = process;
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  const host = server.hostname.replace(/^\[|\]$/g, '');
  if (!proxy || server.protocol !== 'https:' || /^(localhost|127\.[\d.]+|::1)$/.test(host)) return undefined;
  const exempt = (env.NO_PROXY || env.no_proxy || '').toLowerCase().match(/[^\s,]+/g) ?? [];
  return exempt.some((entry) => isExempt(host, server.port || '443', entry)) ? undefined : proxy;
}
