import type { AlertItem } from './alert.ts';

const CONSOLES: Record<string, string> = {
  aws: 'console.aws.amazon.com',
  'aws-cn': 'console.amazonaws.cn',
  'aws-us-gov': 'console.amazonaws-us-gov.com',
};

const EXECUTION_ARN = /^arn:(aws[\w-]*):states:([a-z-]+-\d+):\d{12}:execution:[\w.-]+:[\w.-]+$/;

/** The console's page of an object, whose Open button shows it to anyone who may read the bucket. */
export function consoleObjectLink(address: string, region = 'us-east-1'): string | undefined {
  const [, bucket, key] = /^s3:\/\/([a-z0-9.-]+)\/(.+)$/.exec(address) ?? [];
  if (!key) return undefined;
  const partition = region.startsWith('cn-') ? 'aws-cn' : region.startsWith('us-gov-') ? 'aws-us-gov' : 'aws';
  return `https://${region}.${CONSOLES[partition]}/s3/object/${bucket}?prefix=${encodeURIComponent(key)}`;
}

/** Into the AWS console. A local run has none. */
export function consoleLinks(executionArn: string | undefined, storedAt: string, reportAt = ''): AlertItem['links'] {
  const [, partition = '', region] = EXECUTION_ARN.exec(executionArn ?? '') ?? [];
  if (!CONSOLES[partition]) return [];
  const home = `https://${region}.${CONSOLES[partition]}`;
  const report = consoleObjectLink(reportAt, region);
  const links = [
    ...(report ? [{ text: 'report', href: report }] : []),
    { text: 'execution', href: `${home}/states/home?region=${region}#/v2/executions/details/${executionArn}` },
  ];
  const [, bucket, prefix] = /^s3:\/\/([a-z0-9.-]+)\/(.+?)\/?$/.exec(storedAt) ?? [];
  if (prefix)
    links.push({ text: 'stored run', href: `${home}/s3/buckets/${bucket}?prefix=${encodeURIComponent(`${prefix}/`)}` });
  return links;
}
