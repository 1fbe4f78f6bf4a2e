import { crc32 } from "node:zlib";
import { TierwiseError } from "../errors.js";
import { type Encoding, encodedBytes } from "../quant/encoding.js";
import { indexBytes, isVq, type VqPlace } from "../quant/vq.js";

/** Records start and end at multiples of this, so that each is one read that can bypass the page cache. */
export const RECORD_ALIGNMENT = 4096;
const HEADER_BYTES = 48;
const MAGIC = "WEXP";
const FIELD_AT = { layer: 4, expert: 6, kind: 8, codebookBase: 10, pages: 16, offsets: 20, checksum: 36 };
/** `plain` is not a kind of .waste: it marks matrices in ordinary encodings, which have no row scales. */
const KINDS = { bytes: 4, twoBytes: 5, sixBits: 8, plain: 128 };

export interface RecordShape {
  readonly encoding: Encoding;
  readonly rows: number;
  readonly cols: number;
}

/** What the records of one layer have in common. */
export interface RecordFormat {
  readonly layer: number;
  /** Gate, up and down. Either all are vector-quantised, with one codec, or none is. */
  readonly shapes: readonly RecordShape[];
  /** The number of the layer's first codebook, which each header repeats. 0 without codebooks. */
  readonly codebookBase: number;
}

/** A layer's routed experts, stored as one checksummed record each, end to end. The reader has checked the file's size. */
export interface ExpertRecords extends RecordFormat {
  readonly file: string;
  /** Of the first record, and the distance from each to the next. Both are multiples of RECORD_ALIGNMENT. */
  readonly offset: number;
  readonly recordBytes: number;
  readonly experts: number;
}

export interface RecordLayout {
  /** Where each matrix lies in a record. Only a vector-quantised one has anything at `scalesAt`. */
  readonly places: readonly (VqPlace & { readonly bytes: number })[];
  /** The end of what the checksum covers, and that with the zeros that follow it. */
  readonly usedBytes: number;
  readonly recordBytes: number;
}

/** A record is the header, the three matrices, and then their row scales. */
export function recordLayout(shapes: readonly RecordShape[]): RecordLayout {
  const sizes = shapes.map((shape: RecordShape): number =>
    isVq(shape) ? indexBytes(shape) : shape.rows * encodedBytes(shape.encoding, shape.cols),
  );
  let at = HEADER_BYTES;
  let scalesAt = sizes.reduce((a: number, b: number): number => a + b, at);
  const places = shapes.map((shape: RecordShape, i: number): RecordLayout["places"][number] => {
    const place = { at, scalesAt, bytes: sizes[i] };
    at += sizes[i];
    scalesAt += isVq(shape) ? 2 * shape.rows : 0;
    return place;
  });
  return { places, usedBytes: scalesAt, recordBytes: Math.ceil(scalesAt / RECORD_ALIGNMENT) * RECORD_ALIGNMENT };
}

/** The kinds that a header may give. The first is the one to write. */
function kindsOf({ shapes: [gate] }: RecordFormat): number[] {
  if (!isVq(gate)) return [KINDS.plain];
  const { indexBits, stages } = gate.encoding.codec;
  if (indexBits === 6) return [KINDS.sixBits];
  return stages === 2 ? [KINDS.twoBytes, KINDS.bytes] : [KINDS.bytes];
}

/** The CRC-32 of a part of a record. */
type Checksum = (part: Uint8Array) => number;

function headerFor(format: RecordFormat, expert: number, record: Uint8Array, checksum: Checksum): Buffer {
  const { places, usedBytes } = recordLayout(format.shapes);
  const header = Buffer.alloc(HEADER_BYTES);
  header.write(MAGIC);
  header.writeUInt16LE(format.layer, FIELD_AT.layer);
  header.writeUInt16LE(expert, FIELD_AT.expert);
  header.writeUInt8(kindsOf(format)[0], FIELD_AT.kind);
  header.writeUInt16LE(format.codebookBase, FIELD_AT.codebookBase);
  header.writeUInt32LE(record.length / RECORD_ALIGNMENT, FIELD_AT.pages);
  const offsets = [...places.map(({ at }: VqPlace): number => at), places[0].scalesAt];
  for (const [i, offset] of offsets.entries()) header.writeUInt32LE(offset, FIELD_AT.offsets + 4 * i);
  header.writeUInt32LE(checksum(record.subarray(HEADER_BYTES, usedBytes)), FIELD_AT.checksum);
  return header;
}

/** Writes the header of a whole, padded record whose matrices and scales are in place. */
export function sealRecord(format: RecordFormat, expert: number, record: Uint8Array): void {
  record.set(headerFor(format, expert, record, crc32));
}

/** Refuses a whole record unless it is the one asked for, and intact. */
export function checkRecord(
  records: ExpertRecords,
  expert: number,
  record: Uint8Array,
  checksum: Checksum = crc32,
): void {
  // The checksum leaves the header out, so nothing in the header is trusted: it must be just what the manifest implies.
  const expected = headerFor(records, expert, record, checksum);
  if (kindsOf(records).includes(record[FIELD_AT.kind])) expected[FIELD_AT.kind] = record[FIELD_AT.kind];
  const differs = expected.findIndex((byte: number, i: number): boolean => byte !== record[i]);
  if (differs < 0) return;
  const inChecksum = differs >= FIELD_AT.checksum && differs < FIELD_AT.checksum + 4;
  const cause = inChecksum ? "its checksum is wrong" : `byte ${differs} of its header disagrees with the manifest`;
  throw new TierwiseError(
    `Expert ${expert} of layer ${records.layer} in ${records.file} is corrupt: ${cause}. Download or convert the model again.`,
  );
}
