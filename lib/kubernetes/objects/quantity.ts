const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A Kubernetes quantity such as `250m`, `64Mi` or `1e3`, in cores or bytes. Absent is zero. */
export function parseQuantity(quantity: string | undefined): number {
  const [, amount = '0', suffix = ''] = /^([+-]?[\d.]+(?:[eE][+-]?\d+)?)(\D*)$/.exec(quantity ?? '') ?? [];
  const scale = BINARY.includes(suffix) ? 1024 ** (BINARY.indexOf(suffix) + 1) : 1000 ** (DECIMAL.indexOf(suffix) - 3);
  return Number(amount) * scale;
}
