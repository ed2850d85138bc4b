import { appendFile, mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Command } from 'commander';
import { messageOf, UsageError } from '../base/errors.ts';
import type { RunResult } from '../engine/result.ts';
import { junitOf } from '../report/junit.ts';
import { markdownOf } from '../report/markdown.ts';

export interface FileOptions {
  junit?: string;
  markdown?: string;
}

const FORMATS = ['junit', 'markdown'] as const;

export function withFileOptions(command: Command): Command {
  return command
    .option('--junit <file>', 'also write the result as JUnit XML')
    .option('--markdown <file>', 'also write a summary in Markdown, for a pull request or a job summary');
}

/** A job's summary may hold what earlier commands of the step wrote, so it is added to. */
const writerOf = (path: string): ((path: string, text: string) => Promise<void>) =>
  path === process.env.GITHUB_STEP_SUMMARY ? appendFile : writeFile;

/** Before the run, so that a wrong path does not cost its result. */
export async function prepareFiles(options: FileOptions): Promise<void> {
  for (const format of FORMATS) {
    const path = options[format];
    if (path === undefined) continue;
    try {
      await mkdir(dirname(path), { recursive: true });
      await writerOf(path)(path, '');
    } catch (error) {
      throw new UsageError(`--${format} ${path} cannot be written: ${messageOf(error)}`);
    }
  }
}

export async function writeFiles({ junit, markdown }: FileOptions, result: RunResult): Promise<void> {
  if (junit !== undefined) await writeFile(junit, junitOf(result));
  if (markdown !== undefined) await writerOf(markdown)(markdown, markdownOf(result));
}
