import { TierwiseError } from "../errors.js";
import type { Spelling } from "./spelling.js";

/** Eight times the largest vocabulary in use. It keeps a damaged id from sizing the tables. */
const MAX_TOKENS = 2 ** 21;

export function checkTokenId(id: number): void {
  if (!Number.isInteger(id) || id < 0 || id >= MAX_TOKENS) throw new TierwiseError(`${id} is not a valid token id`);
}

/** The array itself if it has `length` elements, and otherwise a larger copy. */
export function withRoom(array: Int32Array, length: number): Int32Array {
  if (length <= array.length) return array;
  const larger = new Int32Array(Math.max(length, array.length * 2));
  larger.set(array);
  return larger;
}

/** The ordinary tokens' bytes, by id and the other way round. Flat arrays take a tenth of the memory of a Map. */
export class TokenTable {
  /** One more than the highest id. */
  readonly size: number = 0;
  private bytes = Buffer.alloc(4096);
  /** [id, start and end] */
  private spans: Int32Array = new Int32Array(1024);
  /** Open addressing; -1 marks a free slot. */
  private readonly slots: Int32Array;

  constructor(
    tokens: Iterable<readonly [id: number, text: string]>,
    readonly spelling: Spelling,
  ) {
    let used = 0;
    for (const [id, text] of tokens) {
      checkTokenId(id);
      const needed = used + 3 * text.length;
      if (needed > this.bytes.length) this.bytes = Buffer.concat([this.bytes], 2 * needed);
      this.spans = withRoom(this.spans, 2 * id + 2);
      this.spans[2 * id] = used;
      used += spelling(text, this.bytes, used);
      this.spans[2 * id + 1] = used;
      this.size = Math.max(this.size, id + 1);
    }
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(2 * this.size + 2))).fill(-1);
    for (let id = 0; id < this.size; id++) {
      const start = this.spans[2 * id];
      const end = this.spans[2 * id + 1];
      if (end > start) this.slots[this.slotOf(this.bytes, start, end)] = id;
    }
  }

  /** Empty for an id that the table lacks. */
  bytesOf(id: number): Uint8Array {
    return this.bytes.subarray(this.spans[2 * id] ?? 0, this.spans[2 * id + 1] ?? 0);
  }

  /** The token with exactly these bytes, or -1. */
  find(bytes: Uint8Array, start: number, end: number): number {
    return this.slots[this.slotOf(bytes, start, end)];
  }

  private slotOf(bytes: Uint8Array, start: number, end: number): number {
    let hash = 0x811c9dc5 | 0; // FNV-1a
    for (let i = start; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
    const mask = this.slots.length - 1;
    let slot = (hash ^ (hash >>> 15)) & mask;
    while (this.slots[slot] >= 0 && !this.matches(this.slots[slot], bytes, start, end)) slot = (slot + 1) & mask;
    return slot;
  }

  private matches(id: number, bytes: Uint8Array, start: number, end: number): boolean {
    const shift = this.spans[2 * id] - start;
    if (this.spans[2 * id + 1] - shift !== end) return false;
    for (let i = start; i < end; i++) if (this.bytes[i + shift] !== bytes[i]) return false;
    return true;
  }
}
