import { expect, test } from 'vitest';
import { openLab } from '../../lib/lab/lab.ts';
import { kubectl, useLab } from '../support/lab.ts';
import { get, runPods, webPod } from '../support/lab-probes.ts';

const lab = useLab({ version: '1.33.4', nodes: 2 });

async function versions() {
  const server = JSON.parse(await kubectl(lab(), 'get', '--raw', '/version')).gitVersion;
  return [server, ...(await get(lab(), 'nodes')).items.map(({ status }) => status.nodeInfo.kubeletVersion)];
}

test('a lab is upgraded piece by piece, and its pods keep running', async () => {
  await runPods(lab(), webPod(lab(), 'one', 'node-1'));
  const [{ containerID }] = (await get(lab(), 'pod', 'one')).status.containerStatuses;
  expect(await versions()).toEqual(['v1.33.4', 'v1.33.4', 'v1.33.4']);

  const opened = await openLab(lab().dir);
  await opened.upgradeControlPlane('1.34.3');
  expect(await versions()).toEqual(['v1.34.3', 'v1.33.4', 'v1.33.4']);
  await opened.restartKubelet('node-1');
  await opened.upgradeNode('node-2', '1.34.3');
  expect(await versions()).toEqual(['v1.34.3', 'v1.33.4', 'v1.34.3']);
  await opened.upgrade('1.34.3');
  expect(await versions()).toEqual(['v1.34.3', 'v1.34.3', 'v1.34.3']);

  await runPods(lab(), webPod(lab(), 'two', 'node-1'));
  expect((await get(lab(), 'pod', 'one')).status.containerStatuses).toMatchObject([{ containerID, restartCount: 0 }]);
});
