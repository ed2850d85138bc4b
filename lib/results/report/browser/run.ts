import { mountTimeline } from './timeline.ts';

/** A picture is made when its section is first opened. */
function prepare(trial: HTMLDetailsElement): void {
  const root = trial.querySelector('.timeline');
  if (!root) return;
  let showViolation: ((index: number) => void) | undefined;
  const mount = (): void => {
    if (trial.open) showViolation ??= mountTimeline(root);
  };
  trial.addEventListener('toggle', mount);
  trial.addEventListener('click', ({ target }) => {
    const index = target instanceof HTMLElement ? target.dataset.violation : undefined;
    if (index !== undefined) showViolation?.(Number(index));
  });
  mount();
}

function revealTarget(): void {
  const target = document.getElementById(location.hash.slice(1));
  const fold = target?.closest('details');
  if (fold) fold.open = true;
  target?.scrollIntoView();
}

for (const trial of document.querySelectorAll<HTMLDetailsElement>('details.trial')) prepare(trial);
addEventListener('hashchange', revealTarget);
revealTarget();
