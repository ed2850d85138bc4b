import type { Catalogue } from '../engine/scenario.ts';
import { scenarioMachine } from './scenario-machine.ts';
import {
  CONCLUDE,
  childExecution,
  type Definition,
  endingStates,
  invoke,
  machinePlaceholder,
  THIS_EXECUTION,
} from './states.ts';

export const FLEET = 'fleet';
export const CLUSTER = 'cluster';

function fleetMachine(): Definition {
  const eachCluster = childExecution('Try the cluster', {
    StateMachineArn: machinePlaceholder(CLUSTER),
    'Name.$': '$.name',
    Input: { 'runId.$': '$.runId', 'cluster.$': '$.cluster', wave: 0 },
  });
  return {
    Comment:
      'Runs scenarios on clusters. Input: {} for the harmless ones everywhere, or {"cluster": "NAME", "scenarios": ["NAME"]}',
    StartAt: 'Plan',
    States: {
      Plan: invoke({
        function: 'control',
        payload: { task: 'plan-fleet', ...THIS_EXECUTION },
        answerTo: '$',
        next: 'Delivered before?',
      }),
      'Delivered before?': {
        Type: 'Choice',
        Choices: [{ Variable: '$.duplicate', BooleanEquals: true, Next: 'Another execution has this run' }],
        Default: 'Each cluster',
      },
      'Another execution has this run': { Type: 'Succeed' },
      'Each cluster': {
        Type: 'Map',
        ItemsPath: '$.clusters',
        MaxConcurrencyPath: '$.concurrency',
        ItemSelector: {
          'runId.$': '$.runId',
          'cluster.$': '$$.Map.Item.Value.cluster',
          'name.$': '$$.Map.Item.Value.name',
        },
        ItemProcessor: eachCluster,
        ResultPath: null,
        Next: CONCLUDE,
      },
      ...endingStates(),
    },
  };
}

function clusterMachine(catalogue: Catalogue): Definition {
  const machines = Object.fromEntries(catalogue.map(({ name }) => [name, machinePlaceholder(name)]));
  const payload = { task: 'plan-wave', 'runId.$': '$.runId', 'cluster.$': '$.cluster', 'wave.$': '$.wave', machines };
  const eachScenario = childExecution('Run the scenario', {
    'StateMachineArn.$': '$.machine',
    'Name.$': '$.name',
    Input: { 'trial.$': '$.trial' },
  });
  return {
    Comment:
      "One cluster's part of a run: harmless scenarios side by side, disruptive ones one at a time, then reruns. Started by the fleet's machine.",
    StartAt: 'Plan the next wave',
    States: {
      'Plan the next wave': invoke({ function: 'control', payload, answerTo: '$', next: 'Any left?' }),
      'Any left?': {
        Type: 'Choice',
        Choices: [{ Variable: '$.done', BooleanEquals: true, Next: 'Done' }],
        Default: 'Side by side',
      },
      'Side by side': {
        Type: 'Map',
        ItemsPath: '$.trials',
        ItemProcessor: eachScenario,
        ResultPath: null,
        Next: 'Plan the next wave',
      },
      Done: { Type: 'Succeed' },
    },
  };
}

/** Every state machine, by name. The deployment and the command line run these same definitions. */
export function machinesOf(catalogue: Catalogue): Record<string, Definition> {
  const scenarios = catalogue.map((scenario) => [scenario.name, scenarioMachine(scenario)]);
  return { [FLEET]: fleetMachine(), [CLUSTER]: clusterMachine(catalogue), ...Object.fromEntries(scenarios) };
}
