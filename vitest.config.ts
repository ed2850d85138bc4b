import { defineConfig } from 'vitest/config';
import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** AWS tools call outside and metadata addresses unless told otherwise. Port 9 (discard) has no listener. */
const offline = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_ACCESS_KEY_ID: 'seatrial-test',
  AWS_SECRET_ACCESS_KEY: 'seatrial-test',
  AWS_REGION: 'eu-west-1',
  AWS_ENDPOINT_URL: 'http://127.0.0.1:9',
  AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  SLS_TELEMETRY_DISABLED: '1',
  MINIO_UPDATE: 'off',
};

const minutes = (count: number): number => count * 60_000;

/** Tests are filed by subject. What one needs is in its name, as in `sweep.lab.test.ts`; a unit test needs nothing. */
const project = (name: string, timeout: number) => ({
  test: {
    name,
    include: [name === 'unit' ? 'test/**/*.test.ts' : `test/**/*.${name}.test.ts`],
    exclude: name === 'unit' ? ['**/*.{aws,lab,slow}.test.ts'] : [],
    env: offline,
    setupFiles: ['test/support/explain-failures.ts'],
    testTimeout: timeout,
    hookTimeout: Math.max(timeout, minutes(10)),
  },
});

/** The emulated NFS node takes as long as half of all the other slow files, so it must not start late. */
class NfsFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const isNfs = ({ moduleId }: TestSpecification): number =>
      Number(moduleId.endsWith('/nfs-cleanup/scenario.slow.test.ts'));
    return (await super.sort(files)).sort((a, b) => isNfs(b) - isNfs(a));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: NfsFirst },
    projects: [
      project('unit', minutes(1)),
      project('aws', minutes(5)),
      project('lab', minutes(5)),
      project('slow', minutes(10)),
    ],
  },
});
