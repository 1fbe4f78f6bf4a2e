export interface NgramHash {
  /** One for the token, and one for each token before it that the longest n-gram reaches. */
  readonly multipliers: readonly bigint[];
  /** Each head's own rows of the table. The heads are shared evenly among the lengths, from 2 up. */
  readonly heads: readonly { readonly firstRow: number; readonly rows: bigint }[];
  /** No n-gram reaches back past this token, which stands in for whatever came before it. */
  readonly endToken: number;
}

/** The table's rows, [tokens, heads], for each of `tokens` but the first `multipliers.length - 1`. */
export function ngramRows({ multipliers, heads, endToken }: NgramHash, tokens: readonly number[]): number[] {
  const reach = multipliers.length - 1;
  const headsPerLength = heads.length / reach;
  const found: number[] = [];
  for (let t = reach; t < tokens.length; t++) {
    let hash = BigInt(tokens[t]) * multipliers[0];
    let ended = false;
    for (let back = 1; back <= reach; back++) {
      ended ||= tokens[t - back] === endToken;
      hash = BigInt.asIntN(64, hash ^ (BigInt(ended ? endToken : tokens[t - back]) * multipliers[back]));
      for (const { firstRow, rows } of heads.slice((back - 1) * headsPerLength, back * headsPerLength)) {
        const remainder = hash % rows;
        found.push(firstRow + Number(remainder < 0n ? remainder + rows : remainder));
      }
    }
  }
  return found;
}
