/** Sets `domain` to the pod's own, as in `NAMESPACE.svc.cluster.local`, or to nothing. busybox's nslookup does not always search. */
export const FIND_DOMAIN = `domain=
while read -r key list; do
  [ "$key" != search ] || for each in $list; do case $each in "$namespace".svc.*) domain=\${each%.} ;; esac; done
done </etc/resolv.conf`;

export const STOCK_BUSYBOX = 'Name a stock busybox, 1.32 or later, with --image.';

/** An address as a URL has it. */
export const hostOf = (ip: string): string => (ip.includes(':') ? `[${ip}]` : ip);
