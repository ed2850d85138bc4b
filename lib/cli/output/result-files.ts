import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { messageOf, UsageError } from '../../base/errors.ts';
import type { RunResult } from '../../engine/judging/result.ts';
import { junitOf, junitOfUnfinished } from '../../results/report/junit.ts';
import { markdownOf, markdownOfUnfinished } from '../../results/report/markdown.ts';
import type { Circumstances } from '../../results/report/standing.ts';
import { readPlan } from '../../run/plan/run-plan.ts';
import type { Store } from '../../store/store.ts';

export interface FileOptions {
  junit?: string;
  markdown?: string;
}

const WHY = 'The run did not finish: Seatrial was killed, or stopped on an error. See its output.';
const UNFINISHED = { junit: junitOfUnfinished(WHY), markdown: markdownOfUnfinished(WHY) };
const FORMATS = ['junit', 'markdown'] as const;

/** In one call, so that no signal handler can exit between emptying the file and filling it. */
function write(path: string, text: string, replacing = ''): void {
  if (path !== process.env.GITHUB_STEP_SUMMARY || !statSync(path, { throwIfNoEntry: false })?.isFile()) {
    writeFileSync(path, text);
    return;
  }
  // A job's summary also holds what other commands of the step wrote, a hook among them.
  const before = readFileSync(path, 'utf8');
  const at = before.lastIndexOf(replacing);
  writeFileSync(path, at < 0 ? before + text : before.slice(0, at) + text + before.slice(at + replacing.length));
}

/** Before the run, so that a wrong path fails early, and a killed run leaves neither an empty nor a stale file. */
function prepareFiles(options: FileOptions): void {
  for (const format of FORMATS) {
    const path = options[format];
    if (path === undefined) continue;
    try {
      mkdirSync(dirname(path), { recursive: true });
      const found = statSync(path, { throwIfNoEntry: false });
      // What is written to a pipe or a terminal cannot be replaced.
      if (!found || found.isFile() || found.isDirectory()) write(path, UNFINISHED[format]);
    } catch (error) {
      throw new UsageError(`--${format} ${path} cannot be written: ${messageOf(error)}`);
    }
  }
}

export function withFileOptions(command: Command): Command {
  return command
    .option('--junit <file>', 'also write the result as JUnit XML')
    .option('--markdown <file>', 'also write a summary in Markdown, for a pull request or a job summary')
    .hook('preAction', () => {
      const options = command.opts<FileOptions & { dryRun?: boolean }>();
      if (!options.dryRun) prepareFiles(options);
    });
}

export function writeFiles({ junit, markdown }: FileOptions, result: RunResult, circumstances: Circumstances): void {
  if (junit !== undefined) write(junit, junitOf(result, circumstances), UNFINISHED.junit);
  if (markdown !== undefined) write(markdown, markdownOf(result, circumstances), UNFINISHED.markdown);
}

/** Without its plan, a skipped scenario may have been asked for by name. */
export async function circumstancesOf(store: Store, runId: string): Promise<{ named: boolean }> {
  const { named } = await readPlan(store, runId).catch(() => ({ named: true }));
  return { named };
}
