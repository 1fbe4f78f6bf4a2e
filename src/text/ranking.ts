import { type TokenTable, withRoom } from "./token-table.js";

/** When two neighbours join into `token`, the left one being `leftBytes` long: the lowest rank first, -1 never. */
export type Ranking = (token: number, leftBytes: number) => number;

/** tiktoken: older tokens form first. */
export const rankById: Ranking = (token) => token;

/** SentencePiece: the highest score first. Equal scores share a rank, so that the leftmost pair wins. */
export function rankByScore(scores: ArrayLike<number>): Ranking {
  const ids = Int32Array.from({ length: scores.length }, (_, id) => id).sort((a, b) => scores[b] - scores[a]);
  const ranks = new Int32Array(ids.length);
  for (let i = 1; i < ids.length; i++) {
    ranks[ids[i]] = scores[ids[i]] === scores[ids[i - 1]] ? ranks[ids[i - 1]] : i;
  }
  return (token) => ranks[token];
}

/** BPE: only the listed pairs join, in the list's order. */
export function rankByMerges(table: TokenTable, merges: Iterable<readonly [left: string, right: string]>): Ranking {
  // A token can be made in several ways, so each has a chain of merges. Links count from 1; 0 ends a chain.
  const heads = new Int32Array(table.size);
  let links: Int32Array = new Int32Array(2 * table.size); // [rank, left bytes and next link]
  let joined = Buffer.alloc(1024);
  let rank = 0;
  for (const [left, right] of merges) {
    const needed = 3 * (left.length + right.length);
    if (needed > joined.length) joined = Buffer.alloc(needed);
    const leftBytes = table.spelling(left, joined, 0);
    const token = table.find(joined, 0, leftBytes + table.spelling(right, joined, leftBytes));
    if (token < 0) continue;
    links = withRoom(links, 2 * ++rank + 2);
    links[2 * rank] = leftBytes;
    links[2 * rank + 1] = heads[token];
    heads[token] = rank;
  }
  return (token, leftBytes) => {
    let link = heads[token];
    while (link > 0 && links[2 * link] !== leftBytes) link = links[2 * link + 1];
    return link - 1;
  };
}

/** Reads a merge that is written as `left right`. */
export function splitMerge(merge: string): [left: string, right: string] {
  const space = merge.indexOf(" ", 1);
  return space < 0 ? ["", ""] : [merge.slice(0, space), merge.slice(space + 1)];
}
