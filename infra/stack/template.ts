import type { Config } from '../../lib/config/config.ts';
import type { Catalogue } from '../../lib/engine/trial/scenario.ts';
import { pascalCase } from '../../lib/workflow/states.ts';

/* Types and intrinsic functions shared by the parts of the CloudFormation template. */

export type Value = string | object;

export interface CfnResource {
  Type: string;
  Properties: Record<string, unknown>;
  DeletionPolicy?: 'Retain';
  UpdateReplacePolicy?: 'Retain';
}
export type Resources = Record<string, CfnResource>;

export interface Statement {
  Effect: 'Allow' | 'Deny';
  Action: string[];
  Resource: Value[];
  Condition?: object | undefined;
}

/** All that a template is made from. */
export interface StackInput {
  /** With only the clusters that this stack tests. */
  config: Config;
  catalogue: Catalogue;
  /** No run was due before this time. */
  watchingSince: number;
}

export const ref = (id: string): object => ({ Ref: id });
export const arnOf = (id: string): object => ({ 'Fn::GetAtt': [id, 'Arn'] });
export const pseudo = (name: 'Partition' | 'Region' | 'AccountId'): string => `\${AWS::${name}}`;

export const policy = (Statement: object[]): object => ({ Version: '2012-10-17', Statement });

/** `Fn::Sub`, if the text has any placeholders. */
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
