const OTHER_ACCOUNT = '444455556666';

/** Every key that changes the template. */
export const EVERY_OPTION = {
  schedule: 'cron(30 3 ? * MON-FRI *)',
  timezone: 'America/New_York',
  stack: {
    name: 'a-name-of-thirty-two-characters1',
    region: 'eu-west-1',
    vpc: { subnetIds: ['subnet-0123456789abcdef0'], securityGroupIds: ['sg-0123456789abcdef0'] },
    kmsKeyArn: 'arn:aws:kms:eu-west-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab',
    permissionsBoundary: 'arn:aws:iam::123456789012:policy/boundary',
    tags: { team: 'platform' },
    retention: { runDays: 30, logDays: 90, alsoFor: ['other'] },
    memoryMb: 512,
  },
  alerts: { email: ['a@example.com', 'b@example.com'], slack: { secret: 'seatrial/slack' } },
  clusters: [
    {
      name: 'staging',
      eks: { name: 'staging', region: 'eu-west-1' },
      allow: ['remove-node', 'upgrade'],
      nodes: 'pool=canary',
      hooks: { upgrade: { function: 'arn:aws:lambda:eu-west-1:123456789012:function:upgrade' } },
    },
    {
      name: `arn:aws:eks:us-east-1:${OTHER_ACCOUNT}:cluster/prod`,
      eks: { name: 'prod', region: 'us-east-1', roleArn: `arn:aws:iam::${OTHER_ACCOUNT}:role/reach`, externalId: 'x1' },
      allow: ['remove-node'],
      nodes: 'pool=canary',
      nodeRemoval: { roleArn: `arn:aws:iam::${OTHER_ACCOUNT}:role/remove` },
    },
    { name: 'on prem', kubeconfig: { secret: 'seatrial/on-prem' } },
  ],
};
