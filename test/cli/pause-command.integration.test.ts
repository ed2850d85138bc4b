import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cli, scratchFolder } from '../support/cli.ts';
import { awsSettings } from '../support/local-server.ts';

const STACK = `<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs><member>
  <OutputKey>StoreLocation</OutputKey><OutputValue>s3://trials/seatrial</OutputValue>
</member></Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>`;

test.for([
  ['only the configuration names a region', { schedule: 'rate(1 day)', stack: { region: 'eu-west-1' } }, []],
  ['there is no schedule, but --region is given', {}, ['--region', 'eu-west-1']],
])('pause reaches the deployed store when %s', async ([, settings, flags]) => {
  const written = [];
  const aws = createServer((request, response) => {
    if (request.method === 'PUT') written.push(request.url.split('?')[0]);
    request.resume().on('end', () => response.setHeader('etag', '"1"').end(request.method === 'POST' ? STACK : ''));
  });
  await once(aws.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void aws.close());
  const cwd = scratchFolder();
  const config = { ...settings, clusters: [{ name: 'staging' }] };
  writeFileSync(join(cwd, 'seatrial.yaml'), JSON.stringify(config));

  const noRegion = { AWS_REGION: '', AWS_CONFIG_FILE: 'absent', AWS_SHARED_CREDENTIALS_FILE: 'absent' };
  const env = { ...awsSettings(`http://127.0.0.1:${aws.address().port}`).env, ...noRegion };
  expect(await cli(['pause', ...flags], { cwd, env })).toMatchObject({ status: 0, stderr: '' });
  expect(written).toEqual(['/trials/seatrial/pause.json']);
});
