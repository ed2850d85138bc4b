/** As much of a run as keeps marks and notes. Calling a step again with it is what a hand-off does. */
export function markingRun(values = {}, more = {}) {
  const marks = new Map(Object.entries(values).map(([name, value]) => [name, { value }]));
  const marked = ({ name }) => marks.get(name);
  const notes = [];
  const remember = async (mark, choose) => {
    if (!marked(mark)) marks.set(mark.name, { value: await choose(), at: run.clock.now() });
    return marked(mark);
  };
  const run = {
    ...{ namespace: 'ours', clock: { now: () => 0 }, marked, recall: marked, remember, perform: remember, notes },
    note: (line) => notes.includes(line) || notes.push(line),
    say() {},
    sync: async () => {},
    read: (_probe, _subject, ask) => ask(),
    ...more,
  };
  return run;
}
