import { digest } from '../../lib/base/digest.ts';
import type { Config } from '../../lib/config/config.ts';
import { type CfnResource, nameIn, type Resources, ref, type Value } from './template.ts';

export const topicArn = ({ stack }: Config): Value => stack.topicArn ?? ref('Topic');

export function topic(config: Config): Resources {
  const { stack, alerts } = config;
  // Named after the address, so that a change to the list does not make the others confirm again.
  const subscriptions = alerts.email.map((Endpoint): [string, CfnResource] => [
    `Email${digest([Endpoint])}`,
    { Type: 'AWS::SNS::Subscription', Properties: { TopicArn: topicArn(config), Protocol: 'email', Endpoint } },
  ]);
  const own: CfnResource = {
    Type: 'AWS::SNS::Topic',
    Properties: { TopicName: nameIn(config, 'alerts'), DisplayName: 'Seatrial', KmsMasterKeyId: stack.kmsKeyArn },
  };
  return { ...(!stack.topicArn && { Topic: own }), ...Object.fromEntries(subscriptions) };
}
