import { groupBy } from '../../lib/base/group-by.ts';
import type { Config } from '../../lib/config/config.ts';
import { splitIfTooLarge } from './policy-size.ts';
import { policy, pseudo, type Resources, ref, type Statement, type Value } from './template.ts';

export function allow(Action: string[], Resource: Value[], Condition?: object): Statement {
  return { Effect: 'Allow', Action, Resource, Condition };
}

export function deny(Action: string[], Resource: Value[], Condition?: object): Statement {
  return { ...allow(Action, Resource, Condition), Effect: 'Deny' };
}

/** One statement for each kind of right, and none without resources: a role's policy holds 10,240 characters. */
function compact(statements: Statement[]): Statement[] {
  const kinds = groupBy(statements, ({ Effect, Action, Condition }) => JSON.stringify([Effect, Action, Condition]));
  return [...kinds.values()].flatMap((same) => {
    const distinct = new Map(same.flatMap(({ Resource }) => Resource).map((each) => [JSON.stringify(each), each]));
    return distinct.size > 0 ? { ...same[0], Resource: [...distinct.values()] } : [];
  });
}

export const trustLambda = { Principal: { Service: 'lambda.amazonaws.com' } };

/** A service that acts for this account, and not for another that has learnt the role's name. */
export function trustService(service: 'states' | 'scheduler'): object {
  return {
    Principal: { Service: `${service}.amazonaws.com` },
    Condition: { StringEquals: { 'aws:SourceAccount': { 'Fn::Sub': pseudo('AccountId') } } },
  };
}

interface RoleSpec {
  description: string;
  trust: object;
  statements: Statement[];
  /** By default, CloudFormation makes one up. */
  name?: string;
}

/** A role that names every cluster of a large fleet, or every scenario, gets managed policies instead of an inline one. */
export function role({ stack }: Config, id: string, { description, trust, statements, name }: RoleSpec): Resources {
  const rights = compact(statements);
  const parts = splitIfTooLarge(rights);
  const managed = (parts ?? []).map(
    (part, index) =>
      [
        `${id}Policy${index + 1}`,
        { Type: 'AWS::IAM::ManagedPolicy', Properties: { PolicyDocument: policy(part) } },
      ] as const,
  );
  const Properties = {
    RoleName: name,
    Description: description,
    AssumeRolePolicyDocument: policy([{ Effect: 'Allow', Action: 'sts:AssumeRole', ...trust }]),
    PermissionsBoundary: stack.permissionsBoundary,
    Policies: rights.length > 0 && !parts ? [{ PolicyName: 'seatrial', PolicyDocument: policy(rights) }] : undefined,
    ManagedPolicyArns: parts && managed.map(([part]) => ref(part)),
  };
  return { [id]: { Type: 'AWS::IAM::Role', Properties }, ...Object.fromEntries(managed) };
}
