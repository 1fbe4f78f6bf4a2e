import type { Budget } from "../budget.js";

/** Code points, as the ascending bounds at which the set begins and ends in turn: "a" to "z" is [97, 123]. */
export type CharacterSet = readonly number[];

const CODE_POINTS = 0x110000;
/** Surrogates are no characters. */
export const ALL: CharacterSet = [0, 0xd800, 0xe000, CODE_POINTS];

function combine(a: CharacterSet, b: CharacterSet, has: (inA: boolean, inB: boolean) => boolean): CharacterSet {
  const bounds: number[] = [];
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    const bound = Math.min(a[i] ?? Infinity, b[j] ?? Infinity);
    if (a[i] === bound) i++;
    if (b[j] === bound) j++;
    if (has(i % 2 === 1, j % 2 === 1) !== (bounds.length % 2 === 1)) bounds.push(bound);
  }
  return bounds;
}

export const union = (a: CharacterSet, b: CharacterSet): CharacterSet => combine(a, b, (inA, inB) => inA || inB);
export const intersection = (a: CharacterSet, b: CharacterSet): CharacterSet => combine(a, b, (inA, inB) => inA && inB);
export const without = (a: CharacterSet, b: CharacterSet): CharacterSet => combine(a, b, (inA, inB) => inA && !inB);

/** Both ends are included. */
export const span = (first: number, last: number = first): CharacterSet => intersection([first, last + 1], ALL);

/** The characters of a text in which `a-z` is a range. */
export const setOf = (text: string): CharacterSet =>
  Array.from(text.matchAll(/(.)(?:-(.))?/gsu), ([, first, last = first]) =>
    span(first.codePointAt(0) as number, last.codePointAt(0)),
  ).reduce(union, []);

/** How many of the ascending bounds are at most `code`. */
export function rank(bounds: readonly number[], code: number): number {
  let [low, high] = [0, bounds.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (bounds[middle] <= code) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const contains = (set: CharacterSet, code: number): boolean => rank(set, code) % 2 === 1;

const BLOCK = 2048;

/** The characters below `end` that a class matches. JavaScript shows its Unicode tables in no other way. */
function matchedBy(source: string, flags: string, end: number): CharacterSet {
  const runs = new RegExp(`${source}+`, `gu${flags}`);
  const bounds: number[] = [];
  const codes = new Array<number>(BLOCK);
  for (let start = 0; start < end; start += BLOCK) {
    if (!contains(ALL, start)) continue;
    for (let i = 0; i < BLOCK; i++) codes[i] = start + i;
    const width = start < 0x10000 ? 1 : 2;
    for (const { 0: run, index } of String.fromCodePoint(...codes).matchAll(runs)) {
      const first = start + index / width;
      if (bounds.at(-1) === first) bounds.pop();
      else bounds.push(first);
      bounds.push(first + run.length / width);
    }
  }
  return bounds;
}

/** Finding a property's characters takes some 20 ms, and an agent sends the same patterns with every request. */
const properties = new Map<string, CharacterSet>();
const KEPT_PROPERTIES = 64;

/** The characters of a class such as `\p{L}`. */
export function unicodeSet(source: string, budget: Budget): CharacterSet {
  if (!properties.has(source)) {
    budget.work(CODE_POINTS / 4);
    if (properties.size === KEPT_PROPERTIES) properties.clear();
    properties.set(source, matchedBy(source, "", CODE_POINTS));
  }
  return properties.get(source) as CharacterSet;
}

const [UPPER, LOWER] = [setOf("A-Z"), setOf("a-z")];
/** No character beyond this has a case. */
const CASED_END = 0x1f000;

/** The set with the other cases of its letters. An ASCII letter gains only its ASCII twin, as in every dialect. */
export function eitherCase(set: CharacterSet, budget: Budget): CharacterSet {
  const shifted = (letters: CharacterSet, by: number): CharacterSet =>
    intersection(set, letters).map((bound) => bound + by);
  const ascii = union(set, union(shifted(UPPER, 32), shifted(LOWER, -32)));
  const others = without(set, [0, 0x80]);
  if (others.length === 0) return ascii;
  budget.work(CASED_END / 4);
  const ranges = others.map((bound, index) => `${index % 2 ? "-" : ""}\\u{${(bound - (index % 2)).toString(16)}}`);
  return union(ascii, matchedBy(`[${ranges.join("")}]`, "i", CASED_END));
}
