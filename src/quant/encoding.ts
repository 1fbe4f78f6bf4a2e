/** A way of storing weights: a row is a run of blocks, each of which decodes on its own. */
export interface Encoding {
  /** As ggml spells it, such as `Q4_K`. */
  readonly name: string;
  readonly blockValues: number;
  readonly blockBytes: number;
  /** The bytes that start a block and that files keep apart from the rest (see scaled.ts). */
  readonly scaleBytes?: number;
  /** Set where a block's codes are floats, which cannot be multiplied with quantised activations. */
  readonly floatCodes?: boolean;
  /** Writes the block at byte `at` to `out[outAt ... outAt + blockValues]`. */
  decodeBlock(data: DataView, at: number, out: Float32Array, outAt: number): void;
}

/** The stored size of `values` weights in whole blocks. */
export const encodedBytes = (encoding: Encoding, values: number): number =>
  Math.ceil(values / encoding.blockValues) * encoding.blockBytes;

/** Fills `out` from the blocks that start at byte `at`. What a last block holds beyond it is dropped. */
export function decode(encoding: Encoding, data: DataView, at: number, out: Float32Array): void {
  for (let i = 0, from = at; i < out.length; i += encoding.blockValues, from += encoding.blockBytes) {
    encoding.decodeBlock(data, from, out, i);
  }
}
