import * as z from 'zod';

/** From least to most. */
export const SEVERITIES = ['notice', 'warning', 'error', 'critical'] as const;
export type Severity = (typeof SEVERITIES)[number];

const severity = z.enum(SEVERITIES);

/** A pasted webhook URL or routing key would end up in the template and the logs, so it is refused, and not repeated. */
const secret = z
  .string()
  .refine(
    (id) =>
      /^(arn:[\w-]+:secretsmanager:[\w-]+:\d{12}:secret:)?[\w/+=.@-]{1,512}$/.test(id) && !/^[0-9a-z]{32}$/i.test(id),
    'must be the name or ARN of a secret in Secrets Manager, not the URL or key itself',
  );

export const alertsConfigSchema = z.strictObject({
  /** Subscribed to the stack's SNS topic. */
  email: z.array(z.email('must be an email address')).default([]),
  /** For the topic, and so for all its subscribers. */
  emailMinSeverity: severity.default('notice'),
  /** The secret holds an incoming webhook's URL. */
  slack: z.strictObject({ secret, minSeverity: severity.default('notice') }).optional(),
  /** The secret holds a URL, or JSON with `url` and `headers`. */
  webhook: z.strictObject({ secret, minSeverity: severity.default('notice') }).optional(),
  /** The secret holds an Events API v2 routing key. */
  pagerduty: z
    .strictObject({ secret, minSeverity: severity.default('critical'), region: z.enum(['us', 'eu']).default('us') })
    .optional(),
});
export type AlertsConfig = z.infer<typeof alertsConfigSchema>;

/** The secrets that the announcing function must be allowed to read. */
export function alertSecrets({ slack, webhook, pagerduty }: AlertsConfig): string[] {
  return [...new Set([slack, webhook, pagerduty].flatMap((channel) => (channel ? [channel.secret] : [])))];
}
