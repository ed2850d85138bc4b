import { Trouble } from '../../base/errors.ts';
import { itemsOf } from '../../base/wording.ts';
import { labelSelectorSchema } from '../../config/label-selector.ts';
import type { Param } from '../../engine/trial/params.ts';
import { text } from '../../engine/trial/params.ts';
import type { StepContext } from '../../engine/trial/step-context.ts';
import { NAMESPACES } from '../../kubernetes/objects/kinds.ts';

/** On a workload or its namespace: how long one outage may last. */
export const MAX_DOWNTIME = 'seatrial.dev/max-downtime';

export interface ScopeParams {
  /** Separated by commas. */
  namespaces: string;
  selector: string;
}

const NAMESPACE = '\\s*[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\\s*';

export function scopeParams(what: string): Record<keyof ScopeParams, Param<string>> {
  return {
    namespaces: text('', `The namespaces whose ${what} are guarded, separated by commas; or * for all.`, {
      pattern: new RegExp(`^(\\*|${NAMESPACE}(?:,${NAMESPACE})*)$`),
      expects: 'names of namespaces separated by commas, such as shop,payments; or *',
    }),
    selector: text('', 'Guards only the pods with these labels: in those namespaces, or with none named, in all.', {
      pattern: { test: (value) => labelSelectorSchema.safeParse(value).success },
      expects: 'a label selector, such as team=shop',
    }),
  };
}

/** The namespaces in scope, which must exist. An empty name stands for all: what a selector matches may appear anywhere. */
export async function namespacesIn({ cluster }: StepContext, { namespaces }: ScopeParams): Promise<string[]> {
  const named = namespaces === '*' ? [] : itemsOf(namespaces);
  for (const name of named) {
    if (await cluster.get(NAMESPACES, { name })) continue;
    throw new Trouble(`there is no namespace ${name}`, { remedy: 'Correct the parameter namespaces.' });
  }
  return named.length > 0 ? named : [''];
}
