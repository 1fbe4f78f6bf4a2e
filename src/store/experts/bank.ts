import type { Codebooks } from "../../backends/codebooks.js";
import type { Kernels } from "../../backends/kernels.js";
import { type Matrix, type MatrixShape, packedBytes, placeMatrix, storedBytes } from "../../backends/matrix.js";
import { advance, roundUp, type Span } from "../../backends/memory.js";
import type { Tensor } from "../../backends/tensor.js";
import { sum } from "../../numbers.js";
import { IO_ALIGNMENT, roomToRead } from "../disk.js";
import type { Extent, MatrixSource } from "../sources/source.js";

/** A record that holds all of an expert's matrices. It is aligned, read whole, and checked before any of them is used. */
export interface Envelope {
  readonly extent: Extent;
  check(place: Span, kernels: Kernels): void;
}

/** What it takes to compute a bank's experts, beside their own matrices. */
export interface BankView {
  readonly shapes: readonly MatrixShape[];
  /** One set for each shape, where they are vector-quantised. */
  readonly codebooks?: readonly Codebooks[];
  /** One for each shape, with a row for each expert. */
  readonly biases?: readonly Tensor[];
}

/** The routed experts of one layer, which all have the same shapes and encodings. */
export interface ExpertBank extends BankView {
  /** Counts only the layers that have experts. */
  readonly index: number;
  /** Counts all layers. */
  readonly layer: number;
  readonly experts: number;
  /** An expert's matrices, in the order of `shapes`. */
  sources(expert: number): readonly MatrixSource[];
  envelope?(expert: number): Envelope;
}

export const extentsOf = (sources: readonly MatrixSource[]): Extent[] =>
  sources.flatMap((source: MatrixSource): readonly Extent[] => source.extents);

export const expertStoredBytes = (bank: ExpertBank): number => sum(bank.shapes.map(storedBytes));

/** The room for one matrix of a packed expert, after which the next starts on a cache line. */
const matrixRoom = (shape: MatrixShape): number => roundUp(packedBytes(shape), 64);

/** An expert's matrices, packed one after another from this place. */
export function placeExpert({ shapes }: BankView, place: Span): Matrix[] {
  let offset = 0;
  return shapes.map((shape: MatrixShape): Matrix => {
    offset += matrixRoom(shape);
    return placeMatrix(shape, advance(place, offset - matrixRoom(shape)));
  });
}

export const packedExpertBytes = ({ shapes }: BankView): number => sum(shapes.map(matrixRoom));

/** The tensors that all of a bank's experts use. */
export const commonTensors = ({ codebooks = [], biases = [] }: BankView): Tensor[] => [
  ...codebooks.map(({ entries }: Codebooks): Tensor => entries),
  ...biases,
];

/** A slot holds an expert first as it was read, and then packed. */
export function slotBytes(bank: ExpertBank): number {
  const read = bank.envelope?.(0).extent.bytes ?? roomToRead(extentsOf(bank.sources(0)));
  return roundUp(Math.max(packedExpertBytes(bank), read), IO_ALIGNMENT);
}
