import type { Service } from '../../kubernetes/objects/kinds.ts';
import type { Change, Moment } from '../../timeline/entries.ts';

/** A Service for as long as it has one selector. */
export interface ServiceLife {
  object: Service;
  since: Moment;
  until?: Moment | undefined;
}

export function serviceLives(changes: readonly Change<Service>[]): ServiceLife[] {
  const lives: ServiceLife[] = [];
  const current = new Map<string, ServiceLife>();
  for (const change of changes) {
    const { object } = change;
    const last = current.get(object.metadata.uid);
    const isSame = last && JSON.stringify(last.object.spec?.selector) === JSON.stringify(object.spec?.selector);
    if (isSame && change.change !== 'deleted') continue;
    if (last) last.until = change;
    if (change.change === 'deleted') continue;
    const life = { object, since: change };
    current.set(object.metadata.uid, life);
    lives.push(life);
  }
  return lives;
}
