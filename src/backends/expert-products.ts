import type { ExpertWork } from "./expert-operands.js";
import { expertMatrices } from "./expert-operands.js";
import type { PassKernels } from "./kernels.js";
import type { Span } from "./memory.js";
import type { Product } from "./operands.js";
import { operandRows } from "./operands.js";

/** An expert that is in memory, and how many tokens chose it. */
export interface ReadyExpert {
  readonly expert: number;
  readonly start: Span;
  readonly rows: number;
}

/**
 * Computes experts with the general kernels, for backends that have no `experts` kernel of their own. Their rows of
 * `work.tokens` and `work.results` follow one another from `firstRow`.
 */
export function multiplyExperts(
  kernels: Pick<PassKernels, "multiply" | "mix" | "gate" | "quantize">,
  { format, activation, inputs, tokens, gates, hidden, results }: ExpertWork,
  batch: readonly ReadyExpert[],
  firstRow: number,
): void {
  let batchRows = 0;
  const members = batch.map(({ expert, start, rows }: ReadyExpert) => {
    batchRows += rows;
    return { expert, matrices: expertMatrices(format, start), first: batchRows - rows, rows };
  });
  const outs = [gates, hidden.values, results.sliceRows(firstRow, batchRows)];
  const products = (part: number): Product[] =>
    members.map(({ matrices, first, rows }) => ({
      matrix: matrices[part],
      input: part < 2 ? inputs[part] : operandRows(hidden, first, rows),
      selection: part < 2 ? tokens.sliceColumns(firstRow + first, rows) : undefined,
      out: outs[part].sliceRows(first, rows),
    }));
  const addBiases = (part: number): void => {
    if (!format.biases) return;
    for (const { expert, first, rows } of members) {
      const y = outs[part].sliceRows(first, rows);
      kernels.mix(y, 1, format.biases[part].sliceRows(expert, 1), 1, y);
    }
  };

  // All gates come before all ups, so that a thread stays with one set of lookup tables.
  kernels.multiply([...products(0), ...products(1)]);
  addBiases(0);
  addBiases(1);
  const { values, planes, quantized } = operandRows(hidden, 0, batchRows);
  kernels.gate(activation, gates.sliceRows(0, batchRows), values, values);
  if (quantized) kernels.quantize(values, planes, quantized);
  kernels.multiply(products(2));
  addBiases(2);
}
