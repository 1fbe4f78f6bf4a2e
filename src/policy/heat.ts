const HALF_LIFE_TOKENS = 32;

/** How much each expert is used. An expert's id is `layer * expertsPerLayer + expert`. */
export class Heat {
  private readonly shares: Float32Array;

  constructor(layers: number, expertsPerLayer: number) {
    this.shares = new Float32Array(layers * expertsPerLayer);
  }

  /** Notes that an expert serves `rows` of this pass's `passRows` tokens. */
  use(id: number, rows: number, passRows: number): void {
    this.shares[id] += (rows / passRows) * (2 ** (Math.min(passRows, HALF_LIFE_TOKENS) / HALF_LIFE_TOKENS) - 1);
  }

  /** Ends a pass. */
  advance(passRows: number): void {
    const kept = 2 ** (-Math.min(passRows, HALF_LIFE_TOKENS) / HALF_LIFE_TOKENS);
    for (let id = 0; id < this.shares.length; id++) this.shares[id] *= kept;
  }

  /** The index of the resident to evict, or -1 if there is none. Entries of -1 are pinned. */
  coldest(residents: Int32Array): number {
    let index = -1;
    for (let i = 0; i < residents.length; i++) {
      if (residents[i] >= 0 && (index < 0 || this.shares[residents[i]] < this.shares[residents[index]])) index = i;
    }
    return index;
  }

  hottestFirst(): Int32Array {
    const ids = Int32Array.from(this.shares.keys()).filter((id) => this.shares[id] > 0);
    return ids.sort((a, b) => this.shares[b] - this.shares[a]);
  }

  save(): Float32Array {
    return this.shares.slice();
  }

  restore(saved: Float32Array): void {
    this.shares.set(saved);
  }
}

/** A rough hit rate while decoding, for a cache that holds this share of all experts. */
export function expectedHitRate(residentShare: number): number {
  return Math.min(Math.max(residentShare, 0), 1) ** 0.35;
}
