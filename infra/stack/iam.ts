import type { Config } from '../../lib/config/config.ts';
import { pseudo, type Resource, type Value } from './template.ts';

export interface Statement {
  Effect: 'Allow' | 'Deny';
  Action: string[];
  Resource: Value[];
  Condition?: object | undefined;
}

export function allow(Action: string[], Resource: Value[], Condition?: object): Statement {
  return { Effect: 'Allow', Action, Resource, Condition };
}

export function deny(Action: string[], Resource: Value[], Condition?: object): Statement {
  return { ...allow(Action, Resource, Condition), Effect: 'Deny' };
}

export const policy = (Statement: object[]): object => ({ Version: '2012-10-17', Statement });

/** One statement for each kind of right, and none without resources: a role's policy holds 10,240 characters. */
function compact(statements: Statement[]): Statement[] {
  const kinds = new Map<string, { kind: Omit<Statement, 'Resource'>; resources: Map<string, Value> }>();
  for (const { Resource, ...kind } of statements) {
    const same = kinds.get(JSON.stringify(kind)) ?? { kind, resources: new Map() };
    kinds.set(JSON.stringify(kind), same);
    for (const each of Resource) same.resources.set(JSON.stringify(each), each);
  }
  return [...kinds.values()]
    .map(({ kind, resources }) => ({ ...kind, Resource: [...resources.values()] }))
    .filter(({ Resource }) => Resource.length > 0);
}

export const trustLambda = { Principal: { Service: 'lambda.amazonaws.com' } };

/** A service that acts for this account, and not for another that has learnt the role's name. */
export function trustService(service: 'states' | 'scheduler'): object {
  return {
    Principal: { Service: `${service}.amazonaws.com` },
    Condition: { StringEquals: { 'aws:SourceAccount': { 'Fn::Sub': pseudo('AccountId') } } },
  };
}

export interface Role {
  description: string;
  trust: object;
  statements: Statement[];
  /** By default, CloudFormation makes one up. */
  name?: string;
}

export function role({ stack }: Config, { description, trust, statements, name }: Role): Resource {
  const rights = compact(statements);
  return {
    Type: 'AWS::IAM::Role',
    Properties: {
      RoleName: name,
      Description: description,
      AssumeRolePolicyDocument: policy([{ Effect: 'Allow', Action: 'sts:AssumeRole', ...trust }]),
      PermissionsBoundary: stack.permissionsBoundary,
      Policies: rights.length > 0 ? [{ PolicyName: 'seatrial', PolicyDocument: policy(rights) }] : undefined,
    },
  };
}
