import type { Container } from '../../kubernetes/objects/kinds.ts';
import { POD_SIZE } from './manifests.ts';

/** The runtime's work to start a container, or a command in it, counts against its limit. Throttled, a node looks slow. */
export const UNTHROTTLED: Partial<Container> = {
  resources: { requests: POD_SIZE, limits: { cpu: '1', memory: '256Mi' } },
};
export const PRIVILEGED: Partial<Container> = { ...UNTHROTTLED, securityContext: { privileged: true, runAsUser: 0 } };
