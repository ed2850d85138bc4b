import * as z from 'zod';
import { NOT_A_SECRET_ID, secretIdSchema } from '../values.ts';

/** From least to most. */
export const SEVERITIES = ['notice', 'warning', 'error', 'critical'] as const;
export type Severity = (typeof SEVERITIES)[number];

const severity = z.enum(SEVERITIES);

/** A pasted webhook URL or routing key would end up in the template and the logs, so it is refused, and not repeated. */
const secret = secretIdSchema.refine((id) => !/^[0-9a-z]{32}$/i.test(id), NOT_A_SECRET_ID);

const atLeast = (usual: Severity): z.ZodDefault<typeof severity> =>
  severity.default(usual).describe('The lowest severity that is sent to it.');

export const alertsConfigSchema = z.strictObject({
  email: z.array(z.email('must be an email address')).default([]).describe("Subscribed to the stack's SNS topic."),
  emailMinSeverity: severity.default('notice').describe('The lowest severity that is sent to the topic.'),
  slack: z
    .strictObject({
      secret: secret.describe("A secret that holds an incoming webhook's URL."),
      minSeverity: atLeast('notice'),
    })
    .optional()
    .describe('Also send alerts to Slack.'),
  webhook: z
    .strictObject({
      secret: secret.describe('A secret that holds a URL, or JSON with `url` and `headers`.'),
      minSeverity: atLeast('notice'),
    })
    .optional()
    .describe('Also post alerts as JSON.'),
  pagerduty: z
    .strictObject({
      secret: secret.describe('A secret that holds an Events API v2 routing key.'),
      minSeverity: atLeast('critical'),
      region: z.enum(['us', 'eu']).default('us').describe("The account's service region."),
    })
    .optional()
    .describe('Also trigger and resolve incidents in PagerDuty.'),
});
export type AlertsConfig = z.infer<typeof alertsConfigSchema>;

/** The secrets that the function which sends alerts must be allowed to read. */
export function alertSecrets({ slack, webhook, pagerduty }: AlertsConfig): string[] {
  return [...new Set([slack, webhook, pagerduty].flatMap((channel) => (channel ? [channel.secret] : [])))];
}
