import type { Codebooks } from "../backends/codebooks.js";
import type { Kernels } from "../backends/kernels.js";
import { type MatrixShape, packedBytes, storedBytes } from "../backends/matrix.js";
import { roundUp, type Span } from "../backends/memory.js";
import { IO_ALIGNMENT, roomToRead } from "./disk.js";
import type { Extent, MatrixSource } from "./source.js";

/** A record that holds all of an expert's matrices. It is aligned, read whole, and checked before any of them is used. */
export interface Envelope {
  readonly extent: Extent;
  check(place: Span, kernels: Kernels): void;
}

/** The routed experts of one layer, which all have the same shapes and encodings. */
export interface ExpertBank {
  /** Counts only the layers that have experts. */
  readonly index: number;
  /** Counts all layers. */
  readonly layer: number;
  readonly experts: number;
  readonly shapes: readonly MatrixShape[];
  /** One set for each shape, where they are vector-quantised. */
  readonly codebooks?: readonly Codebooks[];
  /** An expert's matrices, in the order of `shapes`. */
  sources(expert: number): readonly MatrixSource[];
  envelope?(expert: number): Envelope;
}

export const extentsOf = (sources: readonly MatrixSource[]): Extent[] =>
  sources.flatMap((source: MatrixSource): readonly Extent[] => source.extents);

export const expertStoredBytes = (bank: ExpertBank): number =>
  bank.shapes.reduce((sum, shape) => sum + storedBytes(shape), 0);

/** The room for one matrix of a packed expert, after which the next starts on a cache line. */
export const matrixRoom = (shape: MatrixShape): number => roundUp(packedBytes(shape), 64);

/** A slot holds an expert first as it was read, and then packed. */
export function slotBytes(bank: ExpertBank): number {
  const packed = bank.shapes.reduce((sum: number, shape: MatrixShape): number => sum + matrixRoom(shape), 0);
  const read = bank.envelope?.(0).extent.bytes ?? roomToRead(extentsOf(bank.sources(0)));
  return roundUp(Math.max(packed, read), IO_ALIGNMENT);
}
