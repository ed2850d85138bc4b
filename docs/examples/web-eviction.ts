import {
  applyManifests, arrange, awaitReady, awaitRecovery, disrupt, duration, EVICTION_PERMISSIONS, evictAll,
  markOf, observe, recovers, scenario, staysAvailable, type Target,
} from 'seatrial';

const web = { labels: { app: 'web' }, count: 3 };
const eviction = { pods: markOf<Target[]>('pods'), deed: markOf('eviction') };

export default scenario({
  name: 'web-eviction',
  summary: 'The web server keeps two pods ready while all of its pods are evicted.',
  params: { deadline: duration('2m', 'How long the evictions may take, and then the last replacement.') },
  needs: { permissions: EVICTION_PERMISSIONS },
  steps: ({ deadline }) => [
    applyManifests('Deploy the web server', 'web.yaml'),
    arrange('Wait for its pods', (run) => awaitReady(run, eviction.pods, { ...web, within: 300_000 })),
    disrupt('Evict them all', (run) => evictAll(run, eviction, { expected: web.count, timeout: deadline })),
    observe('Wait for new ones', (run) => awaitRecovery(run, web, { after: eviction.deed, within: deadline })),
  ],
  invariants: ({ deadline }) => [
    staysAvailable(web, { minimum: 2, from: eviction.deed }),
    recovers(web, { after: eviction.deed, within: deadline }),
  ],
});
