import { expect, test } from 'vitest';
import { parseUntil } from '../../lib/cli/commands/pause.ts';
import { takeRemovalSlot } from '../../lib/run/preflight/removal-slots.ts';
import { isOpen, nightOf } from '../../lib/run/preflight/window.ts';
import { memoryStore } from '../support/memory-store.ts';

const night = { from: '22:00', to: '5:00', days: ['fri'] };

test.for([
  ['2027-01-08T20:59Z', false],
  ['2027-01-08T21:00Z', true],
  ['2027-01-09T03:59Z', true],
  ['2027-01-09T04:00Z', false],
  ['2027-01-08T02:00Z', false],
  ['2027-01-09T22:00Z', false],
  ['2027-07-09T20:00Z', true],
])("at %s, Friday night's window in Berlin is open: %s", ([time, open]) => {
  expect(isOpen(night, Date.parse(time), 'Europe/Berlin')).toBe(open);
});

test('a window that closes when it opens lasts the whole day', () => {
  expect(isOpen({ from: '00:00', to: '00:00', days: ['sat'] }, Date.parse('2027-01-09T23:59Z'), 'UTC')).toBe(true);
});

test('a night runs from noon to noon in the time zone', () => {
  const nights = ['2027-01-08T02:59Z', '2027-01-08T03:00Z', '2027-01-08T19:00Z'].map((time) =>
    nightOf(Date.parse(time), 'Asia/Tokyo'),
  );
  expect(nights).toEqual(['2027-01-07', '2027-01-08', '2027-01-08']);
});

test("of clusters that race for the night's removals, exactly the allowed number win, and a retry keeps its slot", async () => {
  const store = memoryStore();
  const race = () => Promise.all([...'abcdef'].map((cluster) => takeRemovalSlot(store, cluster, 'night', 2)));
  const winners = await race();
  expect(winners.filter(Boolean)).toHaveLength(2);
  expect(await race()).toEqual(winners);
});

test('a retry that cannot read a slot takes no second one, and a damaged slot counts as taken', async () => {
  const store = memoryStore();
  await takeRemovalSlot(store, 'trial', 'night', 2);
  const failing = { ...store, get: () => Promise.reject(new Error('the store is away')) };
  await expect(takeRemovalSlot(failing, 'trial', 'night', 2)).rejects.toThrow('the store is away');
  expect(await store.list('')).toEqual(['node-removals/night/1.json']);

  await store.put('node-removals/night/1.json', '{');
  expect(await takeRemovalSlot(store, 'trial', 'night', 1)).toBe(false);
});

const now = Date.parse('2027-01-01T00:00Z');

test.for([
  ['48h', '2027-01-03T00:00:00.000Z'],
  ['2027-01-04T09:00:00+01:00', '2027-01-04T08:00:00.000Z'],
  ['2027-01-04', new Date(2027, 0, 4).toISOString()],
  ['2027-01-04 09:30', new Date(2027, 0, 4, 9, 30).toISOString()],
])('a pause until %s ends at %s', ([text, until]) => {
  expect(parseUntil(text, now)).toBe(until);
});

test.for([
  ['04/01/2027', 'takes a date'],
  ['2027-02-30', 'takes a date'],
  ['48', 'takes a date'],
  ['2026-01-01', 'is not in the future'],
])('a pause until %s is refused', ([text, why]) => {
  expect(() => parseUntil(text, now)).toThrow(why);
});
