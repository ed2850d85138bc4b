import * as z from 'zod';
import { RESOURCE } from '../api/arguments.ts';
import type { Terms } from '../api/confined-run.ts';
import { type Workings, workingsOf } from '../api/definition.ts';
import { DRAIN_NODE_PERMISSIONS, previewDrainNode } from '../api/drain.ts';
import { messageOf, UsageError } from '../base/errors.ts';
import { ALLOWANCES, type Allowance } from '../engine/allowances.ts';
import { type Param, type ParamValue, resolveParams } from '../engine/params.ts';
import type { Permission, Scenario, Step } from '../engine/scenario.ts';
import { type Invariant, unknown } from '../invariants/invariant.ts';
import { restartPodSecurity } from '../steps/kubelet-restart.ts';
import { parseInput } from '../tasks/task.ts';
import { undoStep } from './undo.ts';

/* No compiler has checked a user's definition, so all of it is checked here. */

type Values = Record<string, ParamValue>;

const callable = <T>(example: string) => z.custom<T>((value) => typeof value === 'function', `must be ${example}`);

/** A machine's name is the stack's and this, within 80 characters. */
const slug = z
  .string()
  .max(40)
  .regex(/^[a-z][a-z0-9]*(-[a-z0-9]+)*$/, 'must be lower-case words joined by hyphens, such as web-eviction')
  .refine((name) => !(name in Object.prototype), 'is reserved');

/** It goes into a state machine's definition, in which CloudFormation replaces `${...}`. */
const line = z
  .string()
  .regex(/\S/, 'must not be empty')
  .refine((text) => !/[\p{Cc}\p{Cs}]|\$\{/u.test(text), 'must be one line, with no ${ in it');

const stepName = line.max(70).refine((name) => !(name in Object.prototype), 'is reserved');

const permissionSchema = z.object({
  resource: RESOURCE,
  subresource: z.string().exactOptional(),
  verbs: z.array(z.enum(['get', 'list', 'watch', 'create', 'patch', 'delete'])).min(1),
});

const paramSchema = z.custom<Param>(
  (value) => typeof (value as Param | undefined)?.parse === 'function',
  'must be made by duration, count or text',
);

const definitionSchema = z.strictObject({
  name: slug,
  summary: line.max(500),
  params: z.record(z.string().regex(/^[A-Za-z][\w-]*$/, 'must be a plain word'), paramSchema).default({}),
  needs: z
    .strictObject({
      allow: z.array(z.enum(ALLOWANCES)).default([]),
      permissions: z.array(permissionSchema).default([]),
    })
    .prefault({}),
  podSecurity: z.enum(['restricted', 'baseline']).optional(),
  steps: callable<(params: Values) => unknown>('a function: (params) => [...]'),
  undo: callable<(params: Values) => unknown>('a function: (params) => restore(...)').optional(),
  invariants: callable<(params: Values) => unknown>('a function: (params) => [...]'),
});

type Given = z.infer<typeof definitionSchema>;

const invariantSchema = z.object({
  id: slug,
  guarantee: line,
  kind: z.enum(['safety', 'deadline']),
  judge: callable<Invariant['judge']>('a function'),
});

const judgementSchema = z.discriminatedUnion('verdict', [
  z.object({ verdict: z.enum(['held', 'unknown']), message: z.string() }),
  z.object({ verdict: z.literal('violated'), findings: z.array(z.object({ message: z.string() })).min(1) }),
]);

const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> => z.array(item).min(1);

function checkDistinct(what: string, names: string[]): void {
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice) throw new UsageError(`${what} ${JSON.stringify(twice)} is used twice`);
}

function checkedStep(given: unknown, what: string): Workings {
  const workings = workingsOf(given);
  if (!workings) throw new UsageError(`${what} is not a step: make it with arrange, disrupt, observe or restore`);
  parseInput(stepName, workings.name, `the step name ${JSON.stringify(workings.name)}`);
  return workings;
}

/** Whatever else a judge returns must not count as a pass. */
function checkedInvariant(invariant: Invariant, file: string): Invariant {
  return {
    ...invariant,
    judge(recording) {
      try {
        const judgement = invariant.judge(recording);
        if (judgementSchema.safeParse(judgement).success) return judgement;
        return unknown(`its judge in ${file} must return held(...), violated(...) or unknown(...), and not a promise`);
      } catch (error) {
        return unknown(`its judge in ${file} failed: ${messageOf(error)}`);
      }
    },
  };
}

function undoOf({ undo, needs }: Given): ((values: Values) => Workings) | undefined {
  if (!undo && !needs.allow.includes('drain')) return undefined;
  return (values) => undoStep(undo && checkedStep(undo(values), 'undo'));
}

function adoptNamed(given: Given, file: string): Scenario {
  const { name, summary, params, needs } = given;
  const undo = undoOf(given);
  const stepsFor = (values: Values): Workings[] =>
    parseInput(listOf(z.unknown()), given.steps(values), 'steps').map((step, index) =>
      checkedStep(step, `steps[${index}]`),
    );
  const invariants = (values: Values): Invariant[] =>
    parseInput(listOf(invariantSchema), given.invariants(values), 'invariants').map((each) =>
      checkedInvariant(each, file),
    );

  const defaults = resolveParams(name, params);
  const usual = [...stepsFor(defaults), ...(undo ? [undo(defaults)] : [])];
  checkDistinct(
    'the step name',
    usual.map((step) => step.name),
  );
  checkDistinct(
    'the invariant',
    invariants(defaults).map(({ id }) => id),
  );
  const has = (kind: Workings['kind']): boolean => usual.some((step) => step.kind === kind);
  const observer = has('upgrade');
  if (observer && needs.allow.some((allowance) => allowance !== 'upgrade')) {
    throw new UsageError('with upgradeSteps it shares one upgrade with others, so it can need no other allowance');
  }

  if (has('restart') && !needs.allow.includes('restart')) {
    throw new UsageError("restartSteps needs the allowance restart: add needs: { allow: ['restart'] }");
  }
  const optional: Allowance[] = observer ? ['upgrade'] : has('restart') ? ['privileged'] : [];
  const level = given.podSecurity ?? (has('manifests') ? 'baseline' : 'restricted');

  const permissions: Permission[] = [
    ...needs.permissions,
    ...usual.flatMap((step) => step.permissions?.(needs.permissions) ?? []),
    ...(needs.allow.includes('drain') ? DRAIN_NODE_PERMISSIONS : []),
  ];
  const everywhere = permissions.filter(({ allowance, namespace }) => !allowance && !namespace);
  const engineStep = ({ name, role, allowance, act }: Workings): Step => {
    const terms: Terms = { file, allow: needs.allow, permissions: everywhere, role };
    return { name, role, allowance, act: (run) => act(run, terms) };
  };
  return {
    ...{ name, summary, params, observer, invariants },
    podSecurity: (means) => (has('restart') && restartPodSecurity(means) === 'privileged' ? 'privileged' : level),
    needs: {
      allow: needs.allow,
      optional: optional.filter((allowance) => !needs.allow.includes(allowance)),
      permissions,
      async cluster(run, values) {
        // What these parameters make of the invariants is checked before anything is disrupted.
        invariants(values);
        for (const step of stepsFor(values)) await step.check?.(run);
      },
    },
    async preview(run, values) {
      const effects = needs.allow.includes('drain') ? await previewDrainNode(run) : [];
      for (const step of stepsFor(values)) effects.push(...((await step.preview?.(run)) ?? []));
      return effects;
    },
    steps: (values) => stepsFor(values).map(engineStep),
    ...(undo && { undo: (values) => engineStep(undo(values)) }),
  };
}

/** A user's definition as the engine runs it. Throws for whatever is wrong with it under its default parameters. */
export function adopt(definition: unknown, file: string): Scenario {
  const { name } = definition as { name?: unknown };
  try {
    return adoptNamed(parseInput(definitionSchema, definition, ''), file);
  } catch (error) {
    const which = typeof name === 'string' ? `scenario ${JSON.stringify(name)}` : 'a scenario';
    throw new UsageError(`${which}: ${messageOf(error)}`, { cause: error });
  }
}
