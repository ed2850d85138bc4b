import { spawnSync } from 'node:child_process';
import { findProgram, lastLines } from './subprocess.ts';

const ELSEWHERE = 'Use any other cluster, such as one from `kind create cluster`: seatrial run --context kind-kind';

export interface Host {
  platform: string;
  arch: string;
  isRoot: boolean;
  has(program: string): boolean;
  /** Why the kernel refuses root new namespaces, if it does. */
  namespaceRefusal(): string | undefined;
}

export const thisHost: Host = {
  platform: process.platform,
  arch: process.arch,
  isRoot: process.getuid?.() === 0,
  has: (program) => findProgram(program) !== undefined,
  namespaceRefusal() {
    const attempt = spawnSync('unshare', ['--net', '--mount', '--pid', '--fork', '--mount-proc', 'true']);
    return attempt.status === 0 ? undefined : lastLines(String(attempt.error ?? attempt.stderr), 1);
  },
};

/** Two lines: why the lab cannot run here, and what to do instead. Undefined where it can. */
export function whyUnavailable(host: Host): string | undefined {
  const reason = obstacle(host);
  return reason && `${reason}\n${ELSEWHERE}`;
}

function obstacle(host: Host): string | undefined {
  if (host.platform !== 'linux') {
    const system = { darwin: 'macOS', win32: 'Windows' }[host.platform] ?? host.platform;
    return `The lab needs Linux, and this is ${system}.`;
  }
  if (!['x64', 'arm64'].includes(host.arch)) return `The lab needs x86-64 or arm64, and this is ${host.arch}.`;
  if (!host.has('apt-get') || !host.has('dpkg-deb')) return 'The lab needs Debian or Ubuntu, whose packages it runs.';
  const missing = ['unshare', 'nsenter', 'mount', 'openssl', 'tar'].filter((program) => !host.has(program));
  if (missing.length > 0) return `The lab needs ${missing.join(', ')}, not found on PATH.`;
  if (!host.isRoot) return host.has('sudo') ? undefined : 'The lab needs root or sudo, to make its namespaces.';
  const refusal = host.namespaceRefusal();
  return refusal && `The lab needs to make namespaces, which a container allows only when privileged (${refusal}).`;
}
