import { setImmediate as yieldToEvents } from "node:timers/promises";
import { decodeRow } from "../backends/baseline/products.js";
import type { Matrix } from "../backends/matrix.js";
import { TierwiseError } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { type Checksummed, checkRange } from "../formats/checksums.js";
import { checkRecord, type ExpertRecords, recordLayout } from "../formats/expert-records.js";
import { buildModel } from "../models/registry.js";
import { readExactly, withFile } from "../platform/files.js";
import type { ExpertBank } from "../store/experts/bank.js";
import { MatrixReader } from "./matrix-reader.js";

/** Three bits leave about 0.17, and unrelated weights differ by 1.4. */
export const MAX_EXPERT_ERROR = 0.3;

type Report = (done: number, total: number) => void;

export interface ChecksumResult {
  readonly checksums: number;
  /** A message for each that is wrong. */
  readonly problems: readonly string[];
}

export interface LayerError {
  readonly layer: number;
  /** |matrix - source| / |source|, averaged over the matrices of all the layer's experts. */
  readonly error: number;
}

interface Check {
  readonly bytes: number;
  run(): void;
}

/** Also refuses padding that is not zero. No answer depends on it, but it shows that the file was harmed. */
export function checkPaddedRecord(records: ExpertRecords, expert: number, record: Uint8Array): void {
  checkRecord(records, expert, record);
  if (record.subarray(recordLayout(records.shapes).usedBytes).every((byte: number): boolean => byte === 0)) return;
  throw new TierwiseError(
    `Expert ${expert} of layer ${records.layer} in ${records.file} is corrupt: its padding is not zero. Download or convert the model again.`,
  );
}

function recordChecks(records: ExpertRecords, buffer: Uint8Array): Check[] {
  const { file, offset, recordBytes: bytes } = records;
  const record = buffer.subarray(0, bytes);
  return Array.from({ length: records.experts }, (_: unknown, expert: number): Check => {
    const run = (): void => {
      withFile(file, (fd: number): void => readExactly(fd, record, offset + expert * bytes, file));
      checkPaddedRecord(records, expert, record);
    };
    return { bytes, run };
  });
}

/** Reads everything that has a checksum, and goes on after a wrong one. `report` counts bytes. */
export async function checkChecksums(model: Checkpoint, report?: Report): Promise<ChecksumResult> {
  const layers = [...(model.expertRecords?.values() ?? [])];
  const buffer = new Uint8Array(Math.max(0, ...layers.map(({ recordBytes }: ExpertRecords): number => recordBytes)));
  const checks = [
    ...(model.checksums ?? []).map((range: Checksummed): Check => ({ ...range, run: () => checkRange(range) })),
    ...layers.flatMap((records: ExpertRecords): Check[] => recordChecks(records, buffer)),
  ];
  const total = checks.reduce((sum: number, { bytes }: Check): number => sum + bytes, 0);
  const problems: string[] = [];
  let done = 0;
  for (const { bytes, run } of checks) {
    try {
      run();
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      problems.push(error.message);
    }
    done += bytes;
    report?.(done, total);
    await yieldToEvents();
  }
  return { checksums: checks.length, problems };
}

function relativeError(matrix: Matrix, source: Matrix): number {
  const [got, wanted] = [new Float32Array(matrix.cols), new Float32Array(matrix.cols)];
  let errorSquares = 0;
  let sourceSquares = 0;
  for (let row = 0; row < matrix.rows; row++) {
    decodeRow(matrix, row, got);
    decodeRow(source, row, wanted);
    for (let i = 0; i < got.length; i++) {
      errorSquares += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      sourceSquares += wanted[i] * wanted[i];
    }
  }
  return errorSquares === 0 ? 0 : Math.sqrt(errorSquares / (sourceSquares || errorSquares));
}

const outline = (bank: ExpertBank | undefined): string =>
  bank
    ? `${bank.experts} experts of ${bank.shapes.map(({ rows, cols }) => `${rows} x ${cols}`).join(", ")} in layer ${bank.layer}`
    : "no further experts";

/** The banks of both models, which must have the same shapes. */
export function matchBanks(model: Checkpoint, source: Checkpoint): [own: ExpertBank, source: ExpertBank][] {
  const [own, theirs] = [model, source].map((checkpoint): ExpertBank[] => buildModel(checkpoint).parts.banks);
  if (own.length === 0) throw new TierwiseError(`${model.name} has no routed experts to compare.`);
  return Array.from({ length: Math.max(own.length, theirs.length) }, (_: unknown, i: number) => {
    if (outline(own[i]) === outline(theirs[i])) return [own[i], theirs[i]];
    throw new TierwiseError(
      `${source.name} is not the source of ${model.name}: it has ${outline(theirs[i])}, against ${outline(own[i])}. Give the model that was converted.`,
    );
  });
}

/** Compares every weight of every expert. `report` counts experts. */
export async function layerErrors(pairs: ReturnType<typeof matchBanks>, report?: Report): Promise<LayerError[]> {
  const [ownReader, sourceReader] = [new MatrixReader(), new MatrixReader()];
  const total = pairs.reduce((sum: number, [{ experts }]): number => sum + experts, 0);
  const errors: LayerError[] = [];
  let done = 0;
  for (const [own, source] of pairs) {
    let sum = 0;
    for (let expert = 0; expert < own.experts; expert++) {
      const originals = sourceReader.checkedSources(source, expert);
      for (const [i, matrix] of own.sources(expert).entries()) {
        sum += relativeError(ownReader.read(matrix), sourceReader.read(originals[i]));
      }
      report?.(++done, total);
      await yieldToEvents();
    }
    errors.push({ layer: own.layer, error: sum / (own.experts * own.shapes.length) });
  }
  return errors;
}
