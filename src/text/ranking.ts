import type { Spelling } from "./spelling.js";
import { findToken, shared, type TokenTable, withRoom } from "./token-table.js";

/** The order in which neighbours join into tokens. */
export type Ranking =
  | { by: "id" }
  | { by: "score"; ranks: Int32Array }
  /** A token can be made in several ways, so each has a chain of merges. Links count from 1; 0 ends a chain. */
  | { by: "merges"; heads: Int32Array; links: Int32Array };

/** When two neighbours join into `token`, the left one being `leftBytes` long: the lowest rank first, -1 never. */
export function rankOf(ranking: Ranking, token: number, leftBytes: number): number {
  if (ranking.by === "id") return token;
  if (ranking.by === "score") return ranking.ranks[token];
  const { heads, links } = ranking;
  let link = heads[token];
  while (link > 0 && links[2 * link] !== leftBytes) link = links[2 * link + 1];
  return link - 1;
}

/** tiktoken: older tokens form first. */
export const rankById: Ranking = { by: "id" };

/** SentencePiece: the highest score first. Equal scores share a rank, so that the leftmost pair wins. */
export function rankByScore(scores: ArrayLike<number>): Ranking {
  const ids = Int32Array.from({ length: scores.length }, (_, id) => id).sort((a, b) => scores[b] - scores[a]);
  const ranks = new Int32Array(ids.length);
  for (let i = 1; i < ids.length; i++) {
    ranks[ids[i]] = scores[ids[i]] === scores[ids[i - 1]] ? ranks[ids[i - 1]] : i;
  }
  return { by: "score", ranks: shared(ranks) };
}

/** BPE: only the listed pairs join, in the list's order. */
export function rankByMerges(
  table: TokenTable,
  spelling: Spelling,
  merges: Iterable<readonly [left: string, right: string]>,
): Ranking {
  const heads = new Int32Array(table.size);
  let links: Int32Array = new Int32Array(2 * table.size); // [rank, left bytes and next link]
  let joined = Buffer.alloc(1024);
  let rank = 0;
  for (const [left, right] of merges) {
    const needed = 3 * (left.length + right.length);
    if (needed > joined.length) joined = Buffer.alloc(needed);
    const leftBytes = spelling(left, joined, 0);
    const token = findToken(table, joined, 0, leftBytes + spelling(right, joined, leftBytes));
    if (token < 0) continue;
    links = withRoom(links, 2 * ++rank + 2);
    links[2 * rank] = leftBytes;
    links[2 * rank + 1] = heads[token];
    heads[token] = rank;
  }
  return { by: "merges", heads: shared(heads), links: shared(links.subarray(0, 2 * rank + 2)) };
}

/** Reads a merge that is written as `left right`. */
export function splitMerge(merge: string): [left: string, right: string] {
  const space = merge.indexOf(" ", 1);
  return space < 0 ? ["", ""] : [merge.slice(0, space), merge.slice(space + 1)];
}
