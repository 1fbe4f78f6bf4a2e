import type { Gate, Operand, Product } from "../backends/kernels.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { ExpertBank } from "../store/expert-bank.js";
import type { ExpertDemand, ReadyExpert } from "../store/store.js";
import type { Pass } from "./layer.js";
import type { Experts } from "./mixture-of-experts.js";
import type { Routes } from "./router.js";

/** The routes turned around: for each expert, the choices that name it. A choice is an index into the routes. */
interface Groups extends ExpertDemand {
  readonly starts: Int32Array;
  readonly choices: Int32Array;
}

function groupByExpert(routes: Routes, expertCount: number): Groups {
  const rows = new Int32Array(expertCount);
  const starts = new Int32Array(expertCount);
  const experts: number[] = [];
  for (const expert of routes.experts) if (rows[expert]++ === 0) experts.push(expert);
  let end = 0;
  for (const expert of experts.sort((a: number, b: number): number => a - b)) {
    end += rows[expert];
    starts[expert] = end;
  }
  const choices = new Int32Array(end);
  for (let choice = end - 1; choice >= 0; choice--) choices[--starts[routes.experts[choice]]] = choice;
  return { experts, rows, starts, choices, tokens: end / routes.perToken };
}

/** Runs each chosen expert once, on all the tokens that chose it. */
export class RoutedExperts implements Experts {
  /** The bank's matrices are gate, up and down. */
  constructor(
    private readonly bank: ExpertBank,
    private readonly activation: Gate,
    /** One for each matrix, with a row for each expert. */
    private readonly biases?: readonly Tensor[],
  ) {}

  start(x: Tensor /* [tokens, hidden] */, routes: Routes, { ops, store }: Pass): () => Promise<Tensor> {
    const groups = groupByExpert(routes, this.bank.experts);
    const stream = store.fetchExperts(this.bank, groups);
    return async (): Promise<Tensor> => {
      const inputs = this.inputs(x, ops);
      const results = ops.tensor(routes.experts.length, x.cols); // in the order of arrival
      const resultRows = new Int32Array(results.rows); // by choice
      const tokens = new Int32Array(results.rows); // by result row
      let done = 0;
      for (let batch = await stream.next(ops.kernels); batch.length > 0; batch = await stream.next(ops.kernels)) {
        const first = done;
        for (const { expert } of batch) {
          for (let i = 0; i < groups.rows[expert]; i++, done++) {
            const choice = groups.choices[groups.starts[expert] + i];
            resultRows[choice] = done;
            tokens[done] = Math.floor(choice / routes.perToken);
          }
        }
        const mark = ops.mark();
        const selection = ops.upload(tokens.subarray(first, done));
        this.compute(batch, groups.rows, inputs, selection, results.sliceRows(first, done - first), ops);
        ops.rewind(mark);
      }
      // Summed in the router's order, so the result does not depend on which expert was ready first.
      const y = ops.tensor(x.rows, x.cols);
      ops.kernels.sumRows(results, ops.upload(resultRows), ops.upload(routes.weights, routes.perToken), y);
      return y;
    };
  }

  /** For gate and up. Every batch shares them. */
  private inputs(x: Tensor, ops: Ops): Operand[] {
    const { shapes, codebooks } = this.bank;
    if (codebooks) return ops.tabulate(x, codebooks.slice(0, 2));
    const input = ops.operand(x, shapes.slice(0, 2));
    return [input, input];
  }

  private compute(
    batch: readonly ReadyExpert[],
    rows: Int32Array,
    inputs: readonly Operand[],
    selection: Tensor,
    out: Tensor,
    ops: Ops,
  ): void {
    const { shapes, codebooks } = this.bank;
    const width = shapes[0].rows;
    const gates = ops.tensor(out.rows, width);
    const values = ops.tensor(out.rows, width);
    const eachExpert = (make: (expert: ReadyExpert, first: number, count: number) => Product): Product[] => {
      const products: Product[] = [];
      let first = 0;
      for (const ready of batch) {
        products.push(make(ready, first, rows[ready.expert]));
        first += rows[ready.expert];
      }
      return products;
    };
    // All gates come before all ups, so that a thread stays with one set of tables.
    ops.kernels.multiply(
      [gates, values].flatMap((results: Tensor, part: number): Product[] =>
        eachExpert(({ matrices }, first, count) => ({
          matrix: matrices[part],
          input: inputs[part],
          selection: selection.sliceColumns(first, count),
          out: results.sliceRows(first, count),
        })),
      ),
    );
    this.addBiases(0, batch, rows, gates, ops);
    this.addBiases(1, batch, rows, values, ops);
    const gated = ops.gate(this.activation, gates, values);
    const hidden = codebooks ? ops.lookupOperand(gated, codebooks[2]) : ops.operand(gated, shapes.slice(2));
    ops.kernels.multiply(
      eachExpert(({ matrices: [, , down] }, first, count) => ({
        matrix: down,
        input: operandRows(hidden, first, count),
        out: out.sliceRows(first, count),
      })),
    );
    this.addBiases(2, batch, rows, out, ops);
  }

  private addBiases(matrix: number, batch: readonly ReadyExpert[], rows: Int32Array, y: Tensor, ops: Ops): void {
    if (!this.biases) return;
    let first = 0;
    for (const { expert } of batch) {
      ops.add(y.sliceRows(first, rows[expert]), this.biases[matrix].sliceRows(expert, 1));
      first += rows[expert];
    }
  }
}

const operandRows = ({ values, planes, quantized, codebooks }: Operand, first: number, count: number): Operand => ({
  values: values.sliceRows(first, count),
  planes,
  codebooks,
  quantized: quantized?.sliceRows(first, count),
});
