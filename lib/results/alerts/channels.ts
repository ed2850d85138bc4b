import { readSecret as readFromSecretsManager } from '../../aws/secrets.ts';
import type { AlertsConfig } from '../../config/schemas/alerts.ts';
import { FORMAT_VERSION } from '../../store/documents.ts';
import type { Channel } from './alert.ts';
import { PAGERDUTY_URLS, pagerDutyEvents } from './channels/pagerduty.ts';
import { postJson } from './channels/post.ts';
import { type ReadSecret, ROUTING_KEY_SECRET, secretOf, URL_SECRET } from './channels/secrets.ts';
import { slackMessage } from './channels/slack.ts';
import { publish } from './channels/sns.ts';
import { alertText } from './text.ts';

export interface ChannelOptions {
  /** The stack's topic. Without one there is no SNS channel. */
  topicArn?: string | undefined;
  readSecret?: ReadSecret | undefined;
}

/** The configured channels. No SDK is loaded and no secret read until there is something to send. */
export function channelsFor(
  config: AlertsConfig,
  { topicArn, readSecret = readFromSecretsManager }: ChannelOptions = {},
): Channel[] {
  const { emailMinSeverity, slack, webhook, pagerduty } = config;
  const channels: Channel[] = [];
  if (topicArn)
    channels.push({ name: 'sns', minSeverity: emailMinSeverity, send: (alert) => publish(topicArn, alert) });
  if (slack) {
    channels.push({
      name: 'slack',
      minSeverity: slack.minSeverity,
      send: async (alert) => postJson(await secretOf(readSecret, slack.secret, URL_SECRET), slackMessage(alert)),
    });
  }
  if (webhook) {
    channels.push({
      name: 'webhook',
      minSeverity: webhook.minSeverity,
      async send(alert) {
        const target = await secretOf(readSecret, webhook.secret, URL_SECRET);
        await postJson(target, { formatVersion: FORMAT_VERSION, ...alert, text: alertText(alert) });
      },
    });
  }
  if (pagerduty) {
    channels.push({
      name: 'pagerduty',
      minSeverity: pagerduty.minSeverity,
      async send(alert) {
        const { routingKey, url = PAGERDUTY_URLS[pagerduty.region] } = await secretOf(
          readSecret,
          pagerduty.secret,
          ROUTING_KEY_SECRET,
        );
        for (const event of pagerDutyEvents(alert)) await postJson({ url }, { routing_key: routingKey, ...event });
      },
    });
  }
  return channels;
}
