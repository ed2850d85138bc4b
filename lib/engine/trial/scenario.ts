import type { Cluster } from '../../kubernetes/client/client.ts';
import type { Resource } from '../../kubernetes/objects/kinds.ts';
import type { Invariant, Recording } from '../judging/invariant.ts';
import type { InvariantResult, ScenarioResult } from '../judging/result.ts';
import type { HookName } from '../providers.ts';
import type { Allowance } from './allowances.ts';
import { type Params, type ParamValue, resolveParams, type ValuesOf } from './params.ts';
import type { StepContext } from './step-context.ts';

export interface Step {
  /** The name of its state: unique in the scenario, the same whatever the parameters, at most 70 characters. */
  name: string;
  role: 'arrange' | 'disrupt' | 'observe' | 'restore';
  /** Selects the function that runs the step, and with it the AWS rights it has. */
  allowance?: Allowance | undefined;
  act(ctx: StepContext): Promise<unknown>;
}

type StepMaker = (name: string, act: Step['act'], options?: { allowance: Allowance }) => Step;

const stepMaker =
  (role: Step['role']): StepMaker =>
  (name, act, options) => ({ name, role, act, ...options });

export const arrange = stepMaker('arrange');
export const disrupt = stepMaker('disrupt');
export const observe = stepMaker('observe');
export const restore = stepMaker('restore');

export interface Permission {
  resource: Resource;
  subresource?: string;
  verbs: string[];
  /** Only needed in this namespace. */
  namespace?: string;
  /** Granted only by the run's own binding, even to create. The step must bear a refusal in its first moments. */
  inRunOnly?: boolean;
  /** Only needed with this optional allowance. */
  allowance?: Allowance;
}

export interface Needs<P extends Params = Params> {
  /** Without all of these, the scenario is skipped. */
  allow?: Allowance[];
  /** With these it does more. */
  optional?: Allowance[];
  /** Beyond what the engine itself uses. */
  permissions?: Permission[];
  /** Throws Unfit when the cluster lacks a feature. Runs before anything is created. */
  cluster?(ctx: StepContext, params: ValuesOf<P>): Promise<unknown>;
}

/** Something that a run would do to an object that is not ours. */
export interface Effect {
  /** A verb, such as `drain` or `evict`. */
  action: string;
  kind: string;
  namespace?: string | undefined;
  name: string;
  detail?: string | undefined;
}

export type PodSecurity = 'restricted' | 'baseline' | 'privileged';

/** What the configuration gives a scenario to work with. */
export interface Configured {
  allows(allowance: Allowance): boolean;
  hasHook(name: HookName): boolean;
}

export interface Definition<P extends Params> {
  name: string;
  summary: string;
  params: P;
  needs?: Needs<P>;
  /** It lives through a disruption that it does not cause, and runs only when named. */
  observer?: boolean;
  /** An observer that also runs beside the run's disruptive scenarios. They ask it before each disruption. */
  lookout?: boolean;
  /**
   * What it keeps in the cluster. By default a namespace, for as long as it runs; with `none`, it only reads.
   * A `retained` namespace stays for its later runs, and an observer that has one shares nobody's disruption.
   */
  footprint?: 'none' | 'retained';
  /** The Pod Security level that its namespace enforces. By default, restricted. */
  podSecurity?: PodSecurity | ((means: Configured) => PodSecurity);
  /** How to reach API servers other than the cluster's own. Each invocation connects anew, and closes. */
  servers?(params: ValuesOf<P>): Record<string, (ctx: StepContext) => Promise<Cluster>>;
  /** For `--dry-run`: what a run would choose now. Its run can only read. Throws Unfit where a step would. */
  preview?(ctx: StepContext, params: ValuesOf<P>): Promise<Effect[]>;
  steps(params: ValuesOf<P>): Step[];
  /**
   * Undoes what deleting our objects does not, such as a removed machine. It runs before clean-up on every path on
   * which something was created, interrupted or not. Its error makes the clean-up incomplete.
   */
  undo?(params: ValuesOf<P>): Step;
  invariants(params: ValuesOf<P>): Invariant[];
  /** For a guard: what each workload went through, given what the invariants found. Pure. */
  account?(
    params: ValuesOf<P>,
    recording: Recording,
    invariants: InvariantResult[],
  ): Pick<ScenarioResult, 'workloads' | 'moreWorkloads' | 'scope'> | undefined;
}

export type Scenario = Definition<Params>;
export type Catalogue = readonly Scenario[];

export function scenario<P extends Params>(definition: Definition<P>): Scenario {
  return definition as Scenario;
}

export type Category = 'harmless' | 'disruptive' | 'observer';

/** A harmless scenario touches only its own unprivileged pods. */
export function categoryOf({ observer, needs }: Scenario): Category {
  if (observer) return 'observer';
  return needs?.allow?.some((allowance) => allowance !== 'kubelet-api') ? 'disruptive' : 'harmless';
}

/** Whether each trial has a namespace of its own. */
export function hasNamespace({ footprint }: Scenario): boolean {
  return footprint === undefined;
}

export function podSecurityOf({ podSecurity = 'restricted' }: Scenario, means: Configured): PodSecurity {
  return typeof podSecurity === 'function' ? podSecurity(means) : podSecurity;
}

export function missingAllowances({ needs }: Scenario, allowed: readonly Allowance[]): Allowance[] {
  return (needs?.allow ?? []).filter((allowance) => !allowed.includes(allowance));
}

export function defaultParams({ name, params }: Scenario): Record<string, ParamValue> {
  return resolveParams(name, params);
}
