import { CLIENT_CONFIG, regionOf } from '../../../aws/calls.ts';
import { clip } from '../../../base/one-line.ts';
import type { Alert } from '../alert.ts';
import { alertText } from '../text.ts';

const MAX_SUBJECT_LENGTH = 99;
/** SNS takes 256 KiB with the attributes, and a UTF-16 unit is at most 3 bytes of UTF-8. */
const MAX_MESSAGE_LENGTH = 85_000;

export async function publish(topicArn: string, alert: Alert): Promise<void> {
  const { PublishCommand, SNSClient } = await import('@aws-sdk/client-sns');
  const client = new SNSClient({ ...CLIENT_CONFIG, region: regionOf(topicArn) });
  const command = new PublishCommand({
    TopicArn: topicArn,
    Subject: clip(`[Seatrial] ${alert.title}`.replace(/[^ -~]/gu, '?'), MAX_SUBJECT_LENGTH),
    Message: clip(alertText(alert), MAX_MESSAGE_LENGTH),
    // For subscription filter policies.
    MessageAttributes: {
      severity: { DataType: 'String', StringValue: alert.severity },
      status: { DataType: 'String', StringValue: alert.status },
    },
  });
  try {
    await client.send(command);
  } finally {
    client.destroy();
  }
}
