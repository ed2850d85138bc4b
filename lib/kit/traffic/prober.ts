import { SECOND } from '../../base/duration.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import type { Deployment, Manifest } from '../../kubernetes/objects/kinds.ts';
import { podTemplate, roleSelector, UNTHROTTLED } from '../pods/manifests.ts';
import { FIND_DOMAIN, hostOf } from './shell.ts';

export const PROBER_ROLE = 'prober';
/** A prober that is evicted goes on this long, so that its replacement has started when it ends. */
const LINGER_SECONDS = 4;

/** One thing that is asked on every beat. */
export type Ask =
  | { how: 'connect'; ip: string; port: number }
  | { how: 'get'; ip: string; port: number; path: string; headers: string[]; statuses: number[] }
  | { how: 'resolve' };

/** About a second of one prober's work. Times are in milliseconds, by the prober's own clock. */
export interface Tick {
  /** Tells one life of a prober from the next. */
  life: string;
  /** Counts up from 1, so that a missing tick shows. */
  number: number;
  at: number;
  /** The longest time between two beats. A prober that is starved of processor time misses beats. */
  longestPause: number;
  /** By target, the requests that succeeded. */
  successes: number[];
  failures: { target: number; sentAt: number; isTimeout: boolean; error: string }[];
}

/**
 * Takes the namespace, the beat in microseconds, the timeout in seconds, and for each target its kind, address, port or
 * headers, and expected statuses. Each request is a process of its own, so none waits for another. Only a request that
 * reports counts as a success, and awk sums them up for the log.
 */
const SCRIPT = `
namespace=$1 beat=$2 limit=$3; shift 3
${FIND_DOMAIN}
ask() {
  case $2 in
    get) output=$(timeout $limit wget -Y off -qS -O /dev/null -U seatrial \${4:+--header "$4"} "$3" 2>&1) ;;
    connect) output=$(timeout $limit nc "$3" "$4" -e true 2>&1) ;;
    resolve) output=$(timeout $limit nslookup -type=$3 "kubernetes.default.\${domain#*.}." 2>&1) ;;
  esac
  status=$?
  read -r ended _ </proc/uptime
  summary=
  for word in $output; do
    case $word in HTTP/1.?) summary=HTTP ;; Name:) summary=RESOLVED; break ;; *) [ \${#summary} -gt 150 ] || summary="$summary $word" ;; esac
  done
  echo "request $1 $now $ended $status $5 $summary"
}
beat() {
  index=0
  while [ $# -gt 0 ]; do ask $index "$1" "$2" "$3" "$4" & index=$((index + 1)); shift 4; done
}
set -f
while :; do read -r now _ </proc/uptime; echo "beat $now"; beat "$@"; usleep $beat; done 2>/dev/null |
  awk -v targets=$(($# / 4)) -v limit=$limit '
    $1 == "beat" {
      if (!life) { life = $2; ticked = $2; last = $2 }
      if ($2 - last > pause) pause = $2 - last
      last = $2
      if ($2 - ticked < 1) next
      number++; counts = ""
      for (i = 0; i < targets; i++) { counts = counts " " (good[i] + 0); good[i] = 0 }
      printf "%stick %s %d %s %.2f%s\\n", failures, life, number, $2, pause, counts
      fflush(); failures = ""; pause = 0; ticked = $2
    }
    $1 == "request" {
      late = $5 > 128 || $4 - $3 >= limit
      if ($7 == "HTTP") fine = $6 == "-" ? $5 == 0 : index("," $6 ",", "," $8 ",") && ($5 == 0 || $8 >= 300)
      else fine = $5 == 0 && ($6 != "name" || $7 == "RESOLVED")
      if (fine && !late) { good[$2]++; next }
      error = ""
      for (i = 7; i <= NF && !($7 == "HTTP" && i > 8); i++) error = error " " $i
      failures = failures "fail " life " " (number + 1) " " $2 " " $3 " " late error "\\n"
    }' &
trap 'sleep ${LINGER_SECONDS}; exit 0' TERM
wait $!`;

function argumentsOf(ask: Ask, isIpv6: boolean): string[] {
  if (ask.how === 'resolve') return ['resolve', isIpv6 ? 'aaaa' : 'a', '', 'name'];
  if (ask.how === 'connect') return ['connect', ask.ip, String(ask.port), '-'];
  const url = `http://${hostOf(ask.ip)}:${ask.port}${ask.path}`;
  return ['get', url, ask.headers.join('\r\n'), ask.statuses.join() || '-'];
}

export interface Pace {
  beatMs: number;
  /** A whole number of seconds. An answer that takes longer is a failure. */
  timeoutMs: number;
}

/** Probers on different nodes. They have no PodDisruptionBudget and no volume, so they never block a drain. */
export function proberDeployment(
  ctx: StepContext,
  asks: Ask[],
  pace: Pace,
  { replicas, isIpv6 }: { replicas: number; isIpv6: boolean },
): Manifest<Deployment> {
  const selector = { matchLabels: roleSelector(PROBER_ROLE) };
  const args = [
    ctx.namespace,
    String(pace.beatMs * 1000),
    String(pace.timeoutMs / SECOND),
    ...asks.flatMap((ask) => argumentsOf(ask, isIpv6)),
  ];
  const template = podTemplate(ctx, {
    role: PROBER_ROLE,
    script: SCRIPT,
    args,
    container: UNTHROTTLED,
    spec: { terminationGracePeriodSeconds: 2 * LINGER_SECONDS },
  });
  const apart = [{ labelSelector: selector, topologyKey: 'kubernetes.io/hostname' }];
  template.spec.affinity = {
    ...template.spec.affinity,
    podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart },
  };
  return { metadata: { name: PROBER_ROLE }, spec: { replicas, selector, template } };
}

const ms = (seconds: string | undefined): number => Math.round(Number(seconds) * SECOND);

/** The complete ticks of a log that has timestamps, and the timestamp from which to read on. */
export function ticksIn(log: string): { ticks: Tick[]; sinceTime: string | undefined } {
  const ticks: Tick[] = [];
  let failures: Tick['failures'] = [];
  let sinceTime: string | undefined;
  for (const line of log.split('\n').slice(0, -1)) {
    const [timestamp, type, life = '', number, ...rest] = line.split(' ');
    if (type === 'fail') {
      const [target, sentAt, late, ...error] = rest;
      failures.push({ target: Number(target), sentAt: ms(sentAt), isTimeout: late === '1', error: error.join(' ') });
    } else if (type === 'tick') {
      const [at, pause, ...successes] = rest;
      ticks.push({
        life,
        number: Number(number),
        at: ms(at),
        longestPause: ms(pause),
        successes: successes.map(Number),
        failures,
      });
      failures = [];
      sinceTime = timestamp;
    }
  }
  return { ticks, sinceTime };
}
