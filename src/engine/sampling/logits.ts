import { TierwiseError } from "../../errors.js";

function brokenLogits(): TierwiseError {
  return new TierwiseError(
    "The model produced logits that are NaN or infinite. Its weights may be damaged: download them again. " +
      "If they are sound, a value overflowed: try --precision exact.",
  );
}

/** The first index from `start` whose logit exceeds `floor`, or the length. A NaN on the way is an error. */
function nextAbove(logits: Float32Array, start: number, floor: number): number {
  const length = logits.length;
  let i = start;
  // NaN fails every comparison, so one test finds both. Unrolling spreads the loop's own cost, which is most of it.
  while (
    i + 8 <= length &&
    logits[i] <= floor &&
    logits[i + 1] <= floor &&
    logits[i + 2] <= floor &&
    logits[i + 3] <= floor &&
    logits[i + 4] <= floor &&
    logits[i + 5] <= floor &&
    logits[i + 6] <= floor &&
    logits[i + 7] <= floor
  ) {
    i += 8;
  }
  while (i < length && logits[i] <= floor) i++;
  if (i < length && !Number.isFinite(logits[i])) throw brokenLogits();
  return i;
}

/** The likeliest token; of equals, the first. */
export function argmax(logits: Float32Array): number {
  let best = -1;
  for (let i = nextAbove(logits, 0, -Infinity); i < logits.length; i = nextAbove(logits, i + 1, logits[i])) best = i;
  if (best < 0) throw brokenLogits();
  return best;
}

/** Puts the `count` likeliest tokens at the start of `heap`, in no useful order, and returns the very likeliest. */
export function selectLikeliest(logits: Float32Array, count: number, heap: Int32Array): number {
  for (let i = 0; i < count; i++) {
    if (!(logits[i] < Infinity)) throw brokenLogits();
    heap[i] = i;
  }
  for (let i = (count >> 1) - 1; i >= 0; i--) sink(logits, heap, count, i);
  let token = nextAbove(logits, count, logits[heap[0]]);
  while (token < logits.length) {
    heap[0] = token;
    sink(logits, heap, count, 0);
    token = nextAbove(logits, token + 1, logits[heap[0]]);
  }
  let best = heap[0];
  for (let i = 1; i < count; i++) if (lessLikely(logits, best, heap[i])) best = heap[i];
  if (logits[best] === -Infinity) throw brokenLogits();
  return best;
}

/** Restores a heap whose root is its least likely token. Of equals the later one counts as less likely. */
function sink(logits: Float32Array, heap: Int32Array, count: number, start: number): void {
  const token = heap[start];
  let slot = start;
  for (let child = 2 * slot + 1; child < count; child = 2 * slot + 1) {
    if (child + 1 < count && lessLikely(logits, heap[child + 1], heap[child])) child++;
    if (!lessLikely(logits, heap[child], token)) break;
    heap[slot] = heap[child];
    slot = child;
  }
  heap[slot] = token;
}

function lessLikely(logits: Float32Array, a: number, b: number): boolean {
  return logits[a] < logits[b] || (logits[a] === logits[b] && a > b);
}

/** What to subtract from a logit to get the natural logarithm of its token's probability. */
export function logTotal(logits: Float32Array): number {
  const top = logits[argmax(logits)];
  let total = 0;
  for (let i = 0; i < logits.length; i++) total += Math.exp(logits[i] - top);
  return top + Math.log(total);
}

export const logProbability = (logits: Float32Array, token: number): number => logits[token] - logTotal(logits);
