/** Like `Promise.all`, but nothing is still running when it rejects: a step must not act after it has ended. */
export async function together<T>(work: Iterable<Promise<T>>): Promise<T[]> {
  return (await Promise.allSettled(work)).map((outcome) => {
    if (outcome.status === 'rejected') throw outcome.reason;
    return outcome.value;
  });
}
