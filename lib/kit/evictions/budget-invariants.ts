import { plural, some } from '../../base/wording.ts';
import { type EvictionRecord, OUR_BUDGETS } from '../../engine/judging/eviction-record.ts';
import {
  held,
  type Invariant,
  type Judgement,
  type Recording,
  unknown,
  violated,
} from '../../engine/judging/invariant.ts';
import { podCause } from '../../engine/judging/outside-causes.ts';
import { lostReadiness } from '../../engine/judging/pods.ts';
import { describePod } from '../../kubernetes/objects/target.ts';
import { type EvictionMarks, judgeEvictions, noClearAnswer } from './invariants.ts';

const namesOf = (records: EvictionRecord[]): string =>
  some(
    records.map(({ pod }) => pod.name),
    10,
  );

/** A pod that left or fell ill for another reason changes how much room the budget has. */
function interference(recording: Recording, records: EvictionRecord[], since: number): Judgement | undefined {
  const { timeline } = recording;
  // Evicting a pod that was preempted an instant before is accepted too, and takes nothing from the budget.
  const cause = records.map(({ pod }) => podCause(recording, pod)).find(Boolean);
  if (cause) return unknown(cause);
  const taken = records.find(({ departed, evicted }) => departed && !evicted);
  if (taken) return noClearAnswer(taken);
  const unready = records.find(({ pod }) => lostReadiness(timeline, pod, since));
  return unready && unknown(`${describePod(unready.pod)} stopped being Ready for a reason of its own`);
}

function tooManyEvicted(message: string, evicted: EvictionRecord[]): Judgement {
  // When a request was answered, the API server itself let it through, whatever then happened to the node.
  const unexplained = evicted.find((record) => !record.got('accepted'));
  const answered = evicted.flatMap(({ last }) => last?.at ?? []);
  const at = answered.length > 0 ? Math.max(...answered) : undefined;
  return violated(`${message}: ${namesOf(evicted)}`, { pod: unexplained?.pod, at });
}

export function exactlyTheRoomIsUsed(evictions: EvictionMarks, room: number): Invariant {
  return {
    id: 'budget-exact',
    guarantee: 'of evictions sent at once, exactly as many succeed as the budget has room for',
    kind: 'safety',
    judge: (recording) =>
      judgeEvictions(recording.timeline, evictions, (records, sent) => {
        const doubt = interference(recording, records, sent.notBefore);
        if (doubt) return doubt;
        const evicted = records.filter((record) => record.evicted);
        const tally = `${evicted.length} of ${plural(records.length, 'pod')} were deleted under a budget with room for ${room}`;
        if (evicted.length > room) return tooManyEvicted(tally, evicted);
        const remaining = records.filter((record) => !record.evicted);
        const unclear = remaining.find(({ stayed, got }) => !stayed || !(got('budget-spent') || got('conflict')));
        if (unclear) return noClearAnswer(unclear);
        if (evicted.length === room) return held(tally);
        // A request that got no answer may have charged the budget without deleting its pod.
        const lost = recording.timeline.lostReadings(sent.notBefore).length > 0;
        return lost || records.some((record) => record.got('unanswered'))
          ? unknown(`${tally}, but some answers were lost`)
          : violated(`only ${tally}`);
      }),
  };
}

export function minimumStaysAvailable(evictions: EvictionMarks, minimum: number): Invariant {
  return {
    id: 'minimum-available',
    guarantee: "healthy pods never fall below the budget's minimum",
    kind: 'safety',
    judge: (recording) =>
      judgeEvictions(recording.timeline, evictions, (records, sent) => {
        // Nothing replaces a bare pod, so those that stayed Ready throughout are the lowest count there was.
        const steady = records.filter(
          ({ pod, departed }) => !departed && !lostReadiness(recording.timeline, pod, sent.notBefore),
        );
        const lowest = `${steady.length} of ${plural(records.length, 'pod')} stayed healthy; the minimum is ${minimum}`;
        if (steady.length >= minimum) return held(lowest);
        const evicted = records.filter((record) => record.evicted);
        return interference(recording, records, sent.notBefore) ?? tooManyEvicted(`only ${lowest}. Evicted`, evicted);
      }),
  };
}

export function budgetNotCharged(evictions: EvictionMarks): Invariant {
  return {
    id: 'budget-not-charged',
    guarantee: 'evicting a finished pod takes nothing from the budget',
    kind: 'safety',
    judge: ({ timeline }) =>
      judgeEvictions(timeline, evictions, (records, sent) => {
        const states = timeline.changes(OUR_BUDGETS).filter(({ at }) => at >= sent.notBefore);
        for (const { object, at } of states) {
          const { disruptedPods = {}, disruptionsAllowed = 0 } = object.status ?? {};
          const charged = records.find(({ pod }) => Object.hasOwn(disruptedPods, pod.name));
          if (charged) {
            return violated(`budget ${object.metadata.name} was charged for ${describePod(charged.pod)}`, { at });
          }
          if (disruptionsAllowed < 0) {
            return violated(`budget ${object.metadata.name} fell to ${disruptionsAllowed} allowed disruptions`, { at });
          }
        }
        if (!records.every(({ evicted }) => evicted)) return unknown('the pod was not evicted');
        if (timeline.changes(OUR_BUDGETS).length === 0) return unknown('the budget was not seen');
        // A charge is on the budget only briefly and leaves no lasting trace. A list shows it only if it changed.
        return states.some(({ change }) => change === 'listed')
          ? unknown('the budget changed while it was not being watched')
          : held('the budget never listed the pod as disrupted');
      }),
  };
}
