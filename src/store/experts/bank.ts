import type { Codebooks } from "../../backends/codebooks.js";
import type { ExpertFormat } from "../../backends/expert-operands.js";
import { packedExpertBytes } from "../../backends/expert-operands.js";
import type { Kernels } from "../../backends/kernels.js";
import { storedBytes } from "../../backends/matrix.js";
import { roundUp, type Span } from "../../backends/memory.js";
import type { Tensor } from "../../backends/tensor.js";
import { sum } from "../../numbers.js";
import type { BankIds } from "../../policy/heat.js";
import { IO_ALIGNMENT, roomToRead } from "../disk.js";
import type { Extent, MatrixSource } from "../sources/source.js";

/** A record that holds all of an expert's matrices. It is aligned, read whole, and checked before any of them is used. */
export interface Envelope {
  readonly extent: Extent;
  check(record: Span, kernels: Kernels): void;
}

/** The routed experts of one layer, which all have the same shapes and encodings. */
export interface ExpertBank extends ExpertFormat, BankIds {
  /** Counts only the layers that have experts. */
  readonly index: number;
  /** Counts all layers. */
  readonly layer: number;
  /** The router's top-k. */
  readonly perToken: number;
  /** An expert's matrices, in the order of `shapes`. */
  sources(expert: number): readonly MatrixSource[];
  envelope?(expert: number): Envelope;
}

export const extentsOf = (sources: readonly MatrixSource[]): Extent[] =>
  sources.flatMap((source: MatrixSource): readonly Extent[] => source.extents);

export const expertStoredBytes = (bank: ExpertBank): number => sum(bank.shapes.map(storedBytes));

/** The tensors that all of a bank's experts use. */
export const commonTensors = ({ codebooks = [], biases = [] }: ExpertFormat): Tensor[] => [
  ...codebooks.map(({ entries }: Codebooks): Tensor => entries),
  ...biases,
];

/** A slot holds an expert first as it was read, and then packed. */
export function slotBytes(bank: ExpertBank): number {
  const read = bank.envelope?.(0).extent.bytes ?? roomToRead(extentsOf(bank.sources(0)));
  return roundUp(Math.max(packedExpertBytes(bank), read), IO_ALIGNMENT);
}
