import { DEPLOYMENTS } from '../../kubernetes/objects/kinds.ts';
import { watchOf } from '../../timeline/entries.ts';

/** Those in the run's namespace. */
export const OUR_DEPLOYMENTS = watchOf('deployments', DEPLOYMENTS);
