/** Patterns of credentials. Errors quote a server's or an SDK's response, which may echo the request. */
const CREDENTIALS: [RegExp, string][] = [
  [/-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(-----END [A-Z ]*PRIVATE KEY-----|$)/g, '[redacted]'],
  [/k8s-aws-v1\.[\w-]+/g, '[redacted]'],
  [/\beyJ[\w-]+\.[\w-]+\.[\w-]*/g, '[redacted]'],
  [/\b(?:AKIA|ASIA)[A-Z0-9]{16}\b/g, '[redacted]'],
  [/\b(Bearer|Basic) [\w.~+/=-]{16,}/g, '$1 [redacted]'],
  [/(x-amz-(?:security-token|signature|credential)[=:] ?)[^\s&"']+/gi, '$1[redacted]'],
  [/(?<=:\/\/)[^\s/@:]+:[^\s/]+@/g, '[redacted]@'],
];

export function redact(text: string): string {
  return CREDENTIALS.reduce((clean, [shape, replacement]) => clean.replace(shape, replacement), text);
}
