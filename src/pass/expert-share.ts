import type { Gate, Operand, Product } from "../backends/kernels.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Demand } from "../policy/residency.js";
import type { BankView } from "../store/experts/bank.js";
import type { ReadyExpert } from "../store/store.js";

/** The routes turned around: for each expert, the choices that name it. A choice is an index into the routes. */
export interface Groups extends Demand {
  readonly starts: Int32Array;
  readonly choices: Int32Array;
}

/** The results of the experts that one place computes, in the order in which it got them. */
export class ExpertResults {
  readonly values: Tensor;
  /** By row. */
  readonly choices: Int32Array;
  rows = 0;

  constructor(choices: number, cols: number, ops: Ops) {
    this.values = ops.tensor(choices, cols);
    this.choices = new Int32Array(choices);
  }

  get filled(): Tensor {
    return this.values.sliceRows(0, this.rows);
  }

  /** Makes room for another place's results after its own. */
  adopt(other: ExpertResults): Tensor {
    this.choices.set(other.choices.subarray(0, other.rows), this.rows);
    this.rows += other.rows;
    return this.values.sliceRows(this.rows - other.rows, other.rows);
  }
}

/** One place's share of a layer's experts. The bank's matrices are gate, up and down. */
export class ExpertShare {
  /** For gate and up. Every batch shares them. */
  private readonly inputs: readonly Operand[];

  constructor(
    x: Tensor /* [tokens, hidden] */,
    private readonly bank: BankView,
    private readonly activation: Gate,
    private readonly groups: Groups,
    private readonly results: ExpertResults,
    private readonly ops: Ops,
  ) {
    const input = bank.codebooks ? undefined : ops.operand(x, bank.shapes.slice(0, 2));
    this.inputs = input ? [input, input] : ops.tabulate(x, bank.codebooks?.slice(0, 2) ?? []);
  }

  /** Runs each expert once, on all the tokens that chose it. */
  run(batch: readonly ReadyExpert[]): void {
    const { groups, results, ops } = this;
    const first = results.rows;
    for (const { expert } of batch) {
      for (let i = 0; i < groups.rows[expert]; i++)
        results.choices[results.rows++] = groups.choices[groups.starts[expert] + i];
    }
    const perToken = groups.choices.length / groups.tokens;
    const tokens = new Int32Array(results.rows - first);
    for (let i = 0; i < tokens.length; i++) tokens[i] = Math.floor(results.choices[first + i] / perToken);
    const mark = ops.mark();
    this.compute(batch, ops.upload(tokens), results.values.sliceRows(first, tokens.length));
    ops.rewind(mark);
  }

  private compute(batch: readonly ReadyExpert[], selection: Tensor, out: Tensor): void {
    const { ops, inputs } = this;
    const { shapes, codebooks } = this.bank;
    const { rows } = this.groups;
    const width = shapes[0].rows;
    const gates = ops.tensor(out.rows, width);
    const values = ops.tensor(out.rows, width);
    const products: Product[] = [];
    // All gates come before all ups, so that a thread stays with one set of tables.
    for (let part = 0; part < 2; part++) {
      let first = 0;
      for (const { expert, matrices } of batch) {
        products.push({
          matrix: matrices[part],
          input: inputs[part],
          selection: selection.sliceColumns(first, rows[expert]),
          out: (part === 0 ? gates : values).sliceRows(first, rows[expert]),
        });
        first += rows[expert];
      }
    }
    ops.kernels.multiply(products);
    this.addBiases(0, batch, gates);
    this.addBiases(1, batch, values);
    const gated = ops.gate(this.activation, gates, values);
    const hidden = codebooks ? ops.lookupOperand(gated, codebooks[2]) : ops.operand(gated, shapes.slice(2));
    const downs: Product[] = [];
    let first = 0;
    for (const { expert, matrices } of batch) {
      const input = operandRows(hidden, first, rows[expert]);
      downs.push({ matrix: matrices[2], input, selection: undefined, out: out.sliceRows(first, rows[expert]) });
      first += rows[expert];
    }
    ops.kernels.multiply(downs);
    this.addBiases(2, batch, out);
  }

  private addBiases(matrix: number, batch: readonly ReadyExpert[], y: Tensor): void {
    const { biases } = this.bank;
    if (!biases) return;
    let first = 0;
    for (const { expert } of batch) {
      this.ops.add(y.sliceRows(first, this.groups.rows[expert]), biases[matrix].sliceRows(expert, 1));
      first += this.groups.rows[expert];
    }
  }
}

const operandRows = ({ values, planes, quantized, codebooks }: Operand, first: number, count: number): Operand => ({
  values: values.sliceRows(first, count),
  planes,
  codebooks,
  quantized: quantized?.sliceRows(first, count),
});
