import type { AlertItem } from './alert.ts';

const CONSOLES: Record<string, string> = {
  aws: 'console.aws.amazon.com',
  'aws-cn': 'console.amazonaws.cn',
  'aws-us-gov': 'console.amazonaws-us-gov.com',
};

const EXECUTION_ARN = /^arn:(aws[\w-]*):states:([a-z-]+-\d+):\d{12}:execution:[\w.-]+:[\w.-]+$/;

/** Into the AWS console. A local run has none. */
export function consoleLinks(executionArn: string | undefined, storedAt: string): AlertItem['links'] {
  const [, partition = '', region] = EXECUTION_ARN.exec(executionArn ?? '') ?? [];
  if (!CONSOLES[partition]) return [];
  const home = `https://${region}.${CONSOLES[partition]}`;
  const links = [
    { text: 'execution', href: `${home}/states/home?region=${region}#/v2/executions/details/${executionArn}` },
  ];
  const [, bucket, prefix] = /^s3:\/\/([a-z0-9.-]+)\/(.+?)\/?$/.exec(storedAt) ?? [];
  if (prefix)
    links.push({ text: 'stored run', href: `${home}/s3/buckets/${bucket}?prefix=${encodeURIComponent(`${prefix}/`)}` });
  return links;
}
