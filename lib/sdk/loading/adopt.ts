import { messageOf, UsageError } from '../../base/errors.ts';
import type { Invariant } from '../../engine/judging/invariant.ts';
import type { Allowance } from '../../engine/trial/allowances.ts';
import { resolveParams } from '../../engine/trial/params.ts';
import type { Permission, Scenario, Step } from '../../engine/trial/scenario.ts';
import { restartPodSecurity } from '../../kit/kubelet/restart.ts';
import { parseInput } from '../../run/task.ts';
import type { Terms } from '../confined-run.ts';
import type { Workings } from '../definition.ts';
import { DRAIN_NODE_PERMISSIONS, previewDrainNode } from '../drain.ts';
import {
  checkDistinct,
  checkedInvariants,
  checkedStep,
  checkedSteps,
  definitionSchema,
  type Given,
  type Values,
} from './checks.ts';
import { undoStep } from './undo.ts';

function undoOf({ undo, needs }: Given): ((values: Values) => Workings) | undefined {
  if (!undo && !needs.allow.includes('drain')) return undefined;
  return (values) => undoStep(undo && checkedStep(undo(values), 'undo'));
}

function adoptNamed(given: Given, file: string): Scenario {
  const { name, summary, params, needs } = given;
  const undo = undoOf(given);
  const stepsFor = (values: Values): Workings[] => checkedSteps(given.steps(values));
  const invariants = (values: Values): Invariant[] => checkedInvariants(given.invariants(values), file);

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
