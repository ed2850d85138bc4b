// npm run bench [-- NAME...]: runs each NAME.bench.ts in a process of its own, and prints one table.
import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { cpus, loadavg, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { HEADER } from './figures.ts';

const SUFFIX = '.bench.ts';
const all = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const names = process.argv.length > 2 ? process.argv.slice(2) : all;
const stranger = names.find((name) => !all.includes(name));
if (stranger) {
  console.error(`There is no benchmark ${stranger}. Choices: ${all.join(', ')}`);
  process.exit(2);
}

/** The AWS clients must find neither real credentials nor a real endpoint. */
const OFFLINE = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'bench',
  AWS_SECRET_ACCESS_KEY: 'bench',
  AWS_REGION: 'eu-west-1',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  SLS_TELEMETRY_DISABLED: '1',
};

const hardware = `${cpus().length} x ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
console.log(`${hardware}, Node ${process.versions.node}, load ${loadavg()[0].toFixed(1)}\n\n${HEADER}`);
for (const name of names) {
  const file = fileURLToPath(new URL(name + SUFFIX, import.meta.url));
  const env = { ...process.env, ...OFFLINE };
  const { status } = spawnSync(process.execPath, [...process.execArgv, file], { stdio: 'inherit', env });
  if (status !== 0) process.exitCode = 1;
}
