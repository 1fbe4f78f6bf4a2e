/** Decodes 32 values from 16 bytes of 4-bit indexes into `levels`. Byte i holds value i (low nibble) and i + 16. */
export function decodeNibbles(
  data: DataView,
  at: number,
  levels: Int8Array,
  scale: number,
  out: Float32Array,
  outAt: number,
): void {
  for (let i = 0; i < 16; i++) {
    const byte = data.getUint8(at + i);
    out[outAt + i] = scale * levels[byte & 15];
    out[outAt + i + 16] = scale * levels[byte >> 4];
  }
}

/** Code `index` of a run of 4-bit codes, low nibble first. */
export const nibbleAt = (data: DataView, at: number, index: number): number =>
  (data.getUint8(at + (index >> 1)) >> (4 * (index & 1))) & 15;

/** Code `index` of 32 that lie as in `decodeNibbles`. */
export const splitNibbleAt = (data: DataView, at: number, index: number): number =>
  (data.getUint8(at + (index & 15)) >> (4 * (index >> 4))) & 15;
