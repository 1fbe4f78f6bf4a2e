import { type Ranking, rankOf } from "./ranking.js";
import { findToken, type TokenTable } from "./token-table.js";

/** A candidate pair is one number, rank * POSITIONS + position, so that the leftmost of equal ranks comes first. */
const POSITIONS = 2 ** 31;

function push(heap: number[], value: number): void {
  let at = heap.length;
  for (let parent = (at - 1) >> 1; at > 0 && heap[parent] > value; parent = (at - 1) >> 1) {
    heap[at] = heap[parent];
    at = parent;
  }
  heap[at] = value;
}

function popLowest(heap: number[]): number {
  const lowest = heap[0];
  const last = heap.pop() as number;
  let at = 0;
  for (let child = 1; child < heap.length; child = 2 * at + 1) {
    if (child + 1 < heap.length && heap[child + 1] < heap[child]) child++;
    if (heap[child] >= last) break;
    heap[at] = heap[child];
    at = child;
  }
  if (heap.length > 0) heap[at] = last;
  return lowest;
}

/**
 * Cuts a word into bytes or characters, and joins neighbours by rank until none can be, in O(n log n).
 * The symbol that starts at byte i of the word ends at element i of the result.
 */
export function mergeSymbols(
  word: Uint8Array,
  unit: "byte" | "character",
  table: TokenTable,
  ranking: Ranking,
): number[] {
  const ends = new Array<number>(word.length);
  const previous = new Array<number>(word.length + 1);
  const ranks = new Array<number>(word.length);
  const heap: number[] = [];

  const offerPairAt = (start: number): void => {
    const middle = ends[start];
    const token = middle < word.length ? findToken(table, word, start, ends[middle]) : -1;
    ranks[start] = token < 0 ? -1 : rankOf(ranking, token, middle - start);
    if (ranks[start] >= 0) push(heap, ranks[start] * POSITIONS + start);
  };

  for (let start = 0, end = 1; start < word.length; start = end++) {
    while (unit === "character" && end < word.length && (word[end] & 0xc0) === 0x80) end++;
    ends[start] = end;
    previous[end] = start;
  }
  for (let start = 0; start < word.length; start = ends[start]) offerPairAt(start);

  while (heap.length > 0) {
    const candidate = popLowest(heap);
    const pairRank = Math.floor(candidate / POSITIONS);
    const start = (candidate - pairRank * POSITIONS) | 0;
    if (ranks[start] !== pairRank) continue; // An earlier merge took one of the two.
    const middle = ends[start];
    ranks[middle] = -1;
    ends[start] = ends[middle];
    previous[ends[start]] = start;
    offerPairAt(start);
    if (start > 0) offerPairAt(previous[start]);
  }
  return ends;
}
