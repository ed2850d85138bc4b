/**
 * Runs generators by a cluster's clock, so that one text plays a story in simulated time and on the lab. A generator
 * yields milliseconds to sleep, a condition to wait for, or what a request returned, which on the lab is a promise.
 */
export function coroutines(cluster) {
  let waiting = [];
  let isDue = false;

  function check() {
    isDue = false;
    const all = waiting;
    waiting = [];
    for (const each of all) {
      if (each.holds()) each.resume();
      else waiting.push(each);
    }
  }

  function checkSoon() {
    if (isDue || waiting.length === 0) return;
    isDue = true;
    cluster.after(0, check);
  }

  /** Returns a condition that holds once the generator has ended. */
  function spawn(generator) {
    let isDone = false;
    function resume(answer) {
      const { value, done } = generator.next(answer);
      if (done) {
        isDone = true;
        checkSoon();
      } else if (typeof value === 'number') cluster.after(value, resume);
      else if (typeof value === 'function') {
        waiting.push({ holds: value, resume });
        checkSoon();
      } else if (value instanceof Promise) value.then(resume).catch(cluster.fail);
      else resume(value);
    }
    resume();
    return () => isDone;
  }

  cluster.onChange(checkSoon);
  return {
    spawn,
    together(generators) {
      const ends = generators.map(spawn);
      return () => ends.every((hasEnded) => hasEnded());
    },
  };
}
