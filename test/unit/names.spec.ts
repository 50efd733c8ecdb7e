import fc from 'fast-check';
import { expect, it } from 'vitest';
import { describeLock, InvalidLockNameError } from '../../lib/errors';
import { checkNames, escapeName, lockName, unescapeName } from '../../lib/lock/format/names';

const codeUnit = fc.integer({ min: 0, max: 0xffff }).map((code) => String.fromCharCode(code));
const awkward = fc.constantFrom('.', '/', '%', 'u', 'D8', '00', '2F', '#', '\0', '💸', '\ud83d', '\udcb8', '\ufeff');
const anyText = fc.array(fc.oneof(codeUnit, awkward), { minLength: 1 }).map((parts) => parts.join(''));

it('escapes any text reversibly, into one segment that is not reserved', () => {
  fc.assert(
    fc.property(anyText, (name) => {
      expect(escapeName(name)).toMatch(/^(?!\.)[\w.:@=+,~%-]+$/);
      expect(unescapeName(escapeName(name))).toBe(name);
    }),
    { seed: 1, numRuns: 5000 },
  );
});

it.each([
  ['lock1', 'lock1'],
  ['order:42', 'order:42'],
  ['ann@example.com', 'ann@example.com'],
  ['a/b c', 'a%2Fb%20c'],
  ['..', '%2E.'],
  ['100%', '100%25'],
  ["!'()*.", '%21%27%28%29%2A.'],
  ['é💸', '%C3%A9%F0%9F%92%B8'],
  ['\ud800', '%uD800'],
])('stores %j as %s', (name, segment) => {
  expect(escapeName(name)).toBe(segment);
});

it("shows another client's segment as it is", () => {
  expect(['50%', '%FF', 'a b', '%41'].map(unescapeName)).toEqual(['50%', '%FF', 'a b', '%41']);
});

it('keeps a name on one log line, without control characters', () => {
  expect(describeLock('a\n\u001b[2J\u0085\u2028\u202e"')).toBe(String.raw`Lock "a\n\u001b[2J\u0085\u2028\u202e\""`);
});

it('takes an integer as its decimal text', () => {
  expect(checkNames([7, '7', 7n, -0, -1, 2n ** 70n])).toEqual(['-1', '0', '1180591620717411303424', '7']);
});

it.each([[1.5], [2 ** 53], [NaN], [Infinity], [true], [null], [undefined], [{}], [[['a']]], [10n ** 600n]])(
  'refuses bad name %#',
  (name) => expect(() => checkNames(name)).toThrow(InvalidLockNameError),
);

it('builds with lockName the text that a plain template gives', () => {
  expect(lockName`a\t${'b c'}:${0}:${1.5}:${2n}:${false}:${'undefined'}`).toBe('a\tb c:0:1.5:2:false:undefined');
});

it.each<[string, any]>([
  ['undefined', undefined],
  ['null', null],
  ['empty', ''],
  ['NaN', NaN],
  ['Infinity', Infinity],
  ['an object', { password: 'secret' }],
  ['an object', Object.create(null)],
  ['an object', new Date()],
  ['an array', ['1']],
  ['a function', () => 1],
  ['a symbol', Symbol()],
])('refuses with lockName a part that is %s', (kind, part) => {
  const detail = `Invalid lock name: part 2 of its template is ${kind}`;
  expect(() => lockName`${'shop'}:${part}`).toThrow(expect.objectContaining({ code: 'INVALID_LOCK_NAME', detail }));
});
