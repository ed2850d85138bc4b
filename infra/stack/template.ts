import type { Config } from '../../lib/config/config.ts';
import type { Catalogue } from '../../lib/engine/trial/scenario.ts';
import { pascalCase } from '../../lib/workflow/states.ts';

/* The words in which the pieces of the template are written. */

export type Value = string | object;

export interface Resource {
  Type: string;
  Properties: Record<string, unknown>;
  DeletionPolicy?: 'Retain';
  UpdateReplacePolicy?: 'Retain';
}
export type Resources = Record<string, Resource>;

/** All that a template is made from. */
export interface Blueprint {
  /** With only the clusters that this stack tries. */
  config: Config;
  catalogue: Catalogue;
  /** No run was due before this time. */
  watchingSince: number;
}

export const ref = (id: string): object => ({ Ref: id });
export const arnOf = (id: string): object => ({ 'Fn::GetAtt': [id, 'Arn'] });
export const pseudo = (name: 'Partition' | 'Region' | 'AccountId'): string => `\${AWS::${name}}`;

/** Text in which CloudFormation fills in the placeholders, if there are any. */
export const filled = (text: string): Value => (text.includes('${') ? { 'Fn::Sub': text } : text);

/** In the stack's own account. */
export function arn(service: string, resource: string, region = pseudo('Region')): Value {
  return filled(`arn:${pseudo('Partition')}:${service}:${region}:${pseudo('AccountId')}:${resource}`);
}

export const nameIn = ({ stack }: Config, part: string): string => `${stack.name}-${part}`;

/** As osls names the resources that it makes for a function. */
const oslsName = (name: string): string => pascalCase(name.replaceAll('-', 'Dash'));
export const functionId = (name: string): string => `${oslsName(name)}LambdaFunction`;
export const logGroupId = (name: string): string => `${oslsName(name)}LogGroup`;

export const machineId = (name: string): string => `${pascalCase(name)}Machine`;
export const roleId = (name: string): string => `${pascalCase(name)}Role`;
