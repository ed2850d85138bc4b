/** As `seatrial list` shows it. It decides when a trial runs, and beside which others. */
export type Category = 'harmless' | 'disruptive' | 'observer';

const KINDS = {
  /** Touches only its own unprivileged pods. */
  harmless: { category: 'harmless', namespace: 'own' },
  'read-only': { category: 'harmless', namespace: 'none' },
  /** Runs alone, under the disruption lock. */
  disruptive: { category: 'disruptive', namespace: 'own' },
  /** Lives through an upgrade, which the observers and guards of a run share. */
  observer: { category: 'observer', namespace: 'own' },
  /** An observer that also runs beside the run's disruptive scenarios, which ask it before each disruption. */
  guard: { category: 'observer', namespace: 'own' },
  'read-only-guard': { category: 'observer', namespace: 'none' },
  /** Leaves its workloads in the cluster, so that a later run can judge an upgrade in between. */
  canary: { category: 'observer', namespace: 'retained' },
} as const satisfies Record<string, { category: Category; namespace: 'own' | 'none' | 'retained' }>;

export type Kind = keyof typeof KINDS;
type OfKind = { kind: Kind };

export const categoryOf = ({ kind }: OfKind): Category => KINDS[kind].category;
/** Whether each trial has a namespace of its own. */
export const hasNamespace = ({ kind }: OfKind): boolean => KINDS[kind].namespace === 'own';
export const isReadOnly = ({ kind }: OfKind): boolean => KINDS[kind].namespace === 'none';
export const isRetained = ({ kind }: OfKind): boolean => KINDS[kind].namespace === 'retained';
export const isGuard = ({ kind }: OfKind): boolean => kind === 'guard' || kind === 'read-only-guard';
