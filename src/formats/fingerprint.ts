import { createHash } from "node:crypto";
import { readExactly, withFile } from "../platform/files.js";
import type { TensorLocation } from "./checkpoint.js";
import { bigintAsText } from "./refusals.js";

const SAMPLE_BYTES = 16 * 1024;
const SAMPLES_PER_KIND = 4;
const MAX_SAMPLES = 256;
/** The hash takes the table in pieces of about this length, since each call has a cost. */
const PIECE_LENGTH = 2 ** 16;

type Sample = Pick<TensorLocation, "file" | "offset" | "bytes">;

/** Where the tensors of one kind lie. There may be 100,000 of them, so this holds no objects. */
interface Places {
  readonly files: string[];
  readonly offsets: number[];
  readonly sizes: number[];
}

/** Indices that are spread evenly over `count` items. */
function spreadOver(count: number, most: number): number[] {
  const length = Math.min(count, most);
  return Array.from({ length }, (_: unknown, i: number): number => Math.floor(((i + 0.5) * count) / length));
}

/** A fine-tune may change one kind of matrix only, so every kind is sampled, in a few layers. */
function chooseSamples(kinds: Iterable<Places>): Sample[] {
  const samples = [...kinds].flatMap(({ files, offsets, sizes }: Places): Sample[] =>
    spreadOver(files.length, SAMPLES_PER_KIND).map((i) => ({ file: files[i], offset: offsets[i], bytes: sizes[i] })),
  );
  return spreadOver(samples.length, MAX_SAMPLES).map((i: number): Sample => samples[i]);
}

/**
 * Hashes the settings, the tensor table and samples of the weights, but not how they are laid out in files. `tensors`
 * are in the order of their names.
 */
export function fingerprintOf(config: object, tensors: Iterable<TensorLocation>): string {
  const hash = createHash("sha256").update(JSON.stringify(config, bigintAsText));
  const kinds = new Map<string, Places>();
  let piece = "";
  for (const { name, encoding, shape, file, offset, bytes } of tensors) {
    piece += `\n${name} ${encoding.name} ${shape.join()}`;
    if (piece.length >= PIECE_LENGTH) {
      hash.update(piece);
      piece = "";
    }
    const kind = name.replace(/\d+/g, "");
    const places = kinds.get(kind) ?? { files: [], offsets: [], sizes: [] };
    if (places.files.push(file) === 1) kinds.set(kind, places);
    places.offsets.push(offset);
    places.sizes.push(bytes);
  }
  hash.update(piece);
  const buffer = new Uint8Array(SAMPLE_BYTES);
  for (const { file, offset, bytes } of chooseSamples(kinds.values())) {
    const sample = buffer.subarray(0, Math.min(bytes, SAMPLE_BYTES));
    withFile(file, (fd: number): void =>
      readExactly(fd, sample, offset + Math.floor((bytes - sample.length) / 2), file),
    );
    hash.update(sample);
  }
  return hash.digest("hex").slice(0, 32);
}
