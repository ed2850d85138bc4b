import { qualifiedName } from './target.ts';

/** What a finding is about. It goes by name, not by UID, so that it is the same from night to night. */
export interface Subject {
  kind: string;
  namespace?: string | undefined;
  name: string;
}

/** As in "Deployment shop/web". */
export const describeSubject = (subject: Subject): string => `${subject.kind} ${qualifiedName(subject)}`;

/** The reverse of `describeSubject`. */
export function parseSubject(text: string): Subject {
  const [, kind = '', namespace, name = ''] = /^(\S+) (?:([^/]+)\/)?(.*)$/.exec(text) ?? [];
  return { kind, namespace, name };
}
