// Top-k for a head on a card. The card sends the largest logits of each class of tokens, in place of them all. The last
// of a class bounds the rest of it, so the host can tell whether the top k are among them.
import { SHORTLIST, SHORTLIST_TOKENS } from "../backends/gpu/card-kernels.js";
import type { CardLink } from "../backends/gpu/link.js";
import type { Kernels } from "../backends/kernels.js";
import type { Tensor } from "../backends/tensor.js";
import { HOST } from "../policy/placement/layout.js";
import { HEAD_ROWS, type HeadGroup, type LogitsReceiver, type TopK } from "./head.js";
import type { Places } from "./places.js";

/** The top 64 fill one class's places, and so need every logit after all, for one token in 200. */
const MOST_TOP_K = 64;

export const gainsFromShortlist = (vocabulary: number): boolean => vocabulary >= 8 * SHORTLIST_TOKENS;

/** The scratch memory that shortlists take in each place. */
export const shortlistBytes = (vocabulary: number): number =>
  gainsFromShortlist(vocabulary) ? HEAD_ROWS * 8 * SHORTLIST_TOKENS : 0;

/** A grammar or a bias can put any token first, so those need every logit. */
export const takesShortlist = ({ topK }: Pick<LogitsReceiver, "topK">): boolean =>
  topK !== undefined && topK.k <= MOST_TOP_K && (!topK.hint || topK.lowers !== undefined);

export function recordShortlist(
  places: Places,
  card: number,
  allLogits: Tensor,
): Pick<HeadGroup, "logits" | "shortlist"> {
  const onCard = places.at(card).tensor(allLogits.rows, 2 * SHORTLIST_TOKENS);
  places.recording.kernelsOn(card).shortlist(allLogits, onCard);
  const [list] = places.toHost(card, onCard);
  return { logits: places.at(HOST).tensor(allLogits.rows, allLogits.cols), shortlist: { list, card, allLogits } };
}

const above = new Int32Array(SHORTLIST_TOKENS);

/**
 * Writes the logits that exceed all unlisted ones into a row, and gives their tokens, unless the top k may need others.
 * Each of the `earlierRows` may yet add a token to those that are lowered.
 */
function candidatesOf(list: Tensor, logits: Float32Array, topK: TopK, earlierRows: number): Int32Array | undefined {
  const values = list.floats(0);
  const tokens = list.sliceColumns(SHORTLIST_TOKENS, SHORTLIST_TOKENS).indices();
  const { depth } = SHORTLIST;
  let bound = -Infinity;
  for (let last = depth - 1; last < SHORTLIST_TOKENS; last += depth) if (values[last] > bound) bound = values[last];
  let [count, unchanged] = [0, 0];
  for (let first = 0; first < SHORTLIST_TOKENS; first += depth) {
    // NaN is listed too, so that the sampler reports it.
    for (let i = first; i < first + depth && !(values[i] <= bound); i++) {
      logits[tokens[i]] = values[i];
      above[count++] = tokens[i];
      if (!topK.lowers?.(tokens[i])) unchanged++;
    }
  }
  return unchanged >= topK.k + earlierRows ? above.slice(0, count).sort() : undefined;
}

/** The group with its candidates, if its shortlist settles every row's top k. */
export function fromShortlist(
  { first, logits, cap, shortlist }: HeadGroup,
  receivers: readonly LogitsReceiver[],
  kernels: Kernels,
): HeadGroup | undefined {
  const { list } = shortlist as Required<HeadGroup>["shortlist"];
  const values = list.sliceColumns(0, SHORTLIST_TOKENS);
  // The cap comes first, since it can round unequal logits to one.
  if (cap) kernels.softCap(values, cap, values);
  const candidates: Int32Array[] = [];
  for (let row = 0; row < list.rows; row++) {
    const own = candidatesOf(list.sliceRows(row, 1), logits.floats(row), receivers[first + row].topK as TopK, row);
    if (!own) return undefined;
    candidates.push(own);
  }
  return { first, logits, products: [], candidates };
}

/** Fetches what the shortlist left out. */
export async function withAllLogits(group: HeadGroup, cards: readonly CardLink[]): Promise<HeadGroup> {
  const { card, allLogits } = group.shortlist as Required<HeadGroup>["shortlist"];
  cards[card].startFetch(allLogits, group.logits);
  await cards[card].wait();
  return { ...group, shortlist: undefined };
}
