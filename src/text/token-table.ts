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

/** A copy in memory that threads share, so that sending it to a worker costs nothing. */
export function shared(array: Int32Array): Int32Array {
  const copy = new Int32Array(new SharedArrayBuffer(array.byteLength));
  copy.set(array);
  return copy;
}

/** The ordinary tokens' bytes, by id and the other way round. Flat arrays take a tenth of the memory of a Map. */
export interface TokenTable {
  /** One more than the highest id. */
  readonly size: number;
  readonly bytes: Uint8Array;
  /** [id, start and end] */
  readonly spans: Int32Array;
  /** Open addressing; -1 marks a free slot. */
  readonly slots: Int32Array;
}

export function buildTokenTable(tokens: Iterable<readonly [id: number, text: string]>, spelling: Spelling): TokenTable {
  let written = Buffer.alloc(4096);
  let spans: Int32Array = new Int32Array(1024);
  let [size, used] = [0, 0];
  for (const [id, text] of tokens) {
    checkTokenId(id);
    const needed = used + 3 * text.length;
    if (needed > written.length) written = Buffer.concat([written], 2 * needed);
    spans = withRoom(spans, 2 * id + 2);
    spans[2 * id] = used;
    used += spelling(text, written, used);
    spans[2 * id + 1] = used;
    size = Math.max(size, id + 1);
  }
  const bytes = new Uint8Array(new SharedArrayBuffer(used));
  written.copy(bytes);
  const slots = new Int32Array(new SharedArrayBuffer(4 * 2 ** Math.ceil(Math.log2(2 * size + 2)))).fill(-1);
  const table = { size, bytes, spans: shared(spans.subarray(0, 2 * size)), slots };
  for (let id = 0; id < size; id++) {
    const start = spans[2 * id];
    const end = spans[2 * id + 1];
    if (end > start) slots[slotOf(table, bytes, start, end)] = id;
  }
  return table;
}

/** Empty for an id that the table lacks. */
export const tokenBytes = ({ bytes, spans }: TokenTable, id: number): Uint8Array =>
  bytes.subarray(spans[2 * id] ?? 0, spans[2 * id + 1] ?? 0);

/** The token with exactly these bytes, or -1. */
export const findToken = (table: TokenTable, bytes: Uint8Array, start: number, end: number): number =>
  table.slots[slotOf(table, bytes, start, end)];

function slotOf(table: TokenTable, bytes: Uint8Array, start: number, end: number): number {
  const { slots } = table;
  let hash = 0x811c9dc5 | 0; // FNV-1a
  for (let i = start; i < end; i++) hash = Math.imul(hash ^ bytes[i], 0x01000193);
  const mask = slots.length - 1;
  let slot = (hash ^ (hash >>> 15)) & mask;
  while (slots[slot] >= 0 && !matches(table, slots[slot], bytes, start, end)) slot = (slot + 1) & mask;
  return slot;
}

function matches(table: TokenTable, id: number, bytes: Uint8Array, start: number, end: number): boolean {
  const shift = table.spans[2 * id] - start;
  if (table.spans[2 * id + 1] - shift !== end) return false;
  for (let i = start; i < end; i++) if (table.bytes[i + shift] !== bytes[i]) return false;
  return true;
}
