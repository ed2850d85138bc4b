import { Trouble } from '../../base/errors.ts';
import { median } from '../../base/statistics.ts';
import { FIND_DOMAIN, hostOf, STOCK_BUSYBOX } from '../../kit/traffic/shell.ts';
import type { CheckKind, NetworkCheck, NodeProbe, Round } from './record.ts';

export const PORT = 8080;
export const SERVICE_NAME = 'backend';
const LARGE_KIB = 64;
const TIMEOUT_SECONDS = 3;
/** In one round. Most go through a Service, which picks one of its backends for each. */
const TRIES: Record<CheckKind, number> = { dns: 10, service: 10, api: 10, small: 3, large: 2, name: 3, url: 3 };

/** Serves the pod's name, and an answer of more packets than any MTU holds. */
export const SERVER = `mkdir -p /dev/shm/www; cd /dev/shm/www; echo "$POD_NAME" >small; dd if=/dev/zero of=large bs=1024 count=${LARGE_KIB} 2>/dev/null; httpd -f -p ${PORT} -h . & wait $!`;

/**
 * Takes the type of DNS record and the pod's namespace, and then pairs of a check's kind and its address. It tries them
 * all at once, and prints a line for each: its number, exit status, start and end in seconds, and output.
 */
const SCRIPT = `
for tool in timeout wget nslookup usleep; do command -v $tool >/dev/null || { echo "the image has no $tool" >&2; exit 1; }; done
type=$1 namespace=$2; shift 2
${FIND_DOMAIN}
get() { timeout ${TIMEOUT_SECONDS} wget -Y off -q "$@"; }
ask() {
  case $1 in
    dns) [ -n "$domain" ] || { echo "the search list in /etc/resolv.conf has no $namespace.svc domain"; return 1; }
      timeout ${TIMEOUT_SECONDS} nslookup -type=$type "$2.$domain." ;;
    name) timeout ${TIMEOUT_SECONDS} nslookup -type=$type "$2" ;;
    api) case $KUBERNETES_SERVICE_HOST in *:*) host=[$KUBERNETES_SERVICE_HOST] ;; *) host=$KUBERNETES_SERVICE_HOST ;; esac
      get -O /dev/null "http://$host:$KUBERNETES_SERVICE_PORT/" ;;
    large) set -o pipefail; get -O - "$2" | wc -c ;;
    url) get -O /dev/null "$2" ;;
    *) get -O - "$2" ;;
  esac
}
try() {
  set +e -f
  read -r from _ </proc/uptime
  output=$(ask "$2" "$3" 2>&1); status=$?
  read -r to _ </proc/uptime
  printf '%.400s\\n' "try $1 $status $from $to $(echo $output)"
}
number=0
while [ $# -gt 0 ]; do try $number "$1" "$2" & number=$((number + 1)); shift 2; usleep 3000; done
wait`;

export interface ProbeTargets {
  namespace: string;
  serviceIp: string;
  probers: readonly NodeProbe[];
}

const urlOf = (ip: string, path: string): string => `http://${hostOf(ip)}:${PORT}/${path}`;

function addressOf({ kind, target }: NetworkCheck, { serviceIp, probers }: ProbeTargets): string {
  if (kind === 'dns') return SERVICE_NAME;
  if (kind === 'service') return urlOf(serviceIp, 'small');
  if (kind !== 'small' && kind !== 'large') return target;
  return urlOf(probers.find(({ name }) => name === target)?.ip ?? '', kind);
}

/** What nslookup prints before the name is the server's own address. */
const resolvedIn = (output: string): string[] =>
  [...output.matchAll(/Name: \S+ Address(?: \d+)?: (\S+)/g)].map(([, address = '']) => address);

/** Undefined for the right answer. */
function errorOf(
  { kind, target }: NetworkCheck,
  status: number,
  output: string,
  targets: ProbeTargets,
): string | undefined {
  // Plain HTTP to a TLS port: any reply shows that the connection was made.
  if (kind === 'api' && /server returned error|bad header line/.test(output)) return undefined;
  if (kind === 'name' && resolvedIn(output).length > 0) return undefined;
  if (kind === 'dns' && resolvedIn(output).includes(targets.serviceIp)) return undefined;
  if (status > 128) return `no ${kind === 'large' ? 'complete ' : ''}answer in ${TIMEOUT_SECONDS} s`;
  if (kind === 'dns' || kind === 'name') {
    const [wrong] = resolvedIn(output);
    return wrong
      ? `it resolved to ${wrong}, not ${targets.serviceIp}`
      : output.replace(/^Server: \S+ Address: \S+ ?/, '') || 'no address';
  }
  if (status !== 0) return output.replace(/^wget: /, '').replace(/ \d+$/, '');
  if (kind === 'large' && Number(output) !== LARGE_KIB * 1024)
    return `the answer had ${output} of ${LARGE_KIB * 1024} bytes`;
  const pod = targets.probers.find(({ name }) => name === target)?.pod.name;
  const isRight = kind === 'small' ? output === pod : kind !== 'service' || output.startsWith(SERVICE_NAME);
  return isRight ? undefined : `another server answered: ${output.slice(0, 60)}`;
}

/** A script's arguments for one round of these checks, and how to read what it prints. */
export function probeFor(
  checks: readonly NetworkCheck[],
  targets: ProbeTargets,
): { script: string; args: string[]; parse(output: string): Round[] } {
  const tries = checks.flatMap((check) => Array<NetworkCheck>(TRIES[check.kind]).fill(check));
  const type = targets.serviceIp.includes(':') ? 'aaaa' : 'a';
  function parse(printed: string): Round[] {
    const results = [...printed.matchAll(/^try (\d+) (\d+) ([\d.]+) ([\d.]+) ?(.*)$/gm)].map(
      ([, number, status, from, to, output = '']) => {
        const check = tries[Number(number)] as NetworkCheck;
        if (/Usage: (wget|nslookup|timeout)|can't fork|[Oo]ut of memory/.test(output) || status === '137') {
          throw new Trouble(`the probe's own tools failed: ${output.slice(0, 120) || 'it was killed'}`, {
            remedy: STOCK_BUSYBOX,
          });
        }
        return {
          check,
          ms: Math.round((Number(to) - Number(from)) * 1000),
          error: errorOf(check, Number(status), output, targets),
        };
      },
    );
    if (results.length !== tries.length)
      throw new Trouble(`the probe reported ${results.length} of ${tries.length} tries`, { remedy: STOCK_BUSYBOX });
    return checks.map((check) => {
      const own = results.filter((each) => each.check === check);
      const times = own.flatMap(({ ms, error }) => (error === undefined ? ms : []));
      const error = own.find((each) => each.error !== undefined)?.error;
      return {
        ...check,
        tries: own.length,
        failures: own.length - times.length,
        error,
        ms: times.length > 0 ? median(times) : undefined,
      };
    });
  }
  return {
    script: SCRIPT,
    args: [type, targets.namespace, ...tries.flatMap((check) => [check.kind, addressOf(check, targets)])],
    parse,
  };
}
