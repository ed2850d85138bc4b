import type { AlertsConfig, Severity } from '../../config/schemas/alerts.ts';
import { FORMAT_VERSION } from '../../store/documents.ts';
import type { Channel } from './alert.ts';
import { PAGERDUTY_URLS, pagerDutyEvents } from './channels/pagerduty.ts';
import { postJson } from './channels/post.ts';
import { ROUTING_KEY_SECRET, secretOf, URL_SECRET } from './channels/secrets.ts';
import { slackMessage } from './channels/slack.ts';
import { publish } from './channels/sns.ts';
import { alertText } from './text.ts';

/**
 * The configured channels, and SNS if the stack has a topic. No SDK is loaded and no secret is read until there is
 * something to send.
 */
export function channelsFor(config: AlertsConfig, { topicArn }: { topicArn?: string | undefined } = {}): Channel[] {
  const { emailMinSeverity, slack, webhook, pagerduty } = config;
  const channels: Channel[] = [];
  const add = (name: string, minSeverity: Severity, send: Channel['send']) =>
    channels.push({ name, minSeverity, send });
  if (topicArn) add('sns', emailMinSeverity, (alert) => publish(topicArn, alert));
  if (slack) {
    add('slack', slack.minSeverity, async (alert) =>
      postJson(await secretOf(slack.secret, URL_SECRET), slackMessage(alert)),
    );
  }
  if (webhook) {
    add('webhook', webhook.minSeverity, async (alert) => {
      const endpoint = await secretOf(webhook.secret, URL_SECRET);
      await postJson(endpoint, { formatVersion: FORMAT_VERSION, ...alert, text: alertText(alert) });
    });
  }
  if (pagerduty) {
    add('pagerduty', pagerduty.minSeverity, async (alert) => {
      const { routingKey, url = PAGERDUTY_URLS[pagerduty.region] } = await secretOf(
        pagerduty.secret,
        ROUTING_KEY_SECRET,
      );
      for (const event of pagerDutyEvents(alert)) await postJson({ url }, { routing_key: routingKey, ...event });
    });
  }
  return channels;
}
