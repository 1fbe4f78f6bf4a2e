import type { Product } from "../backends/kernels.js";
import type { Matrix } from "../backends/matrix.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pass } from "../layers/layer.js";
import type { Site } from "../store/sites.js";
import type { Table } from "../store/tables.js";
import type { Places } from "./places.js";
import { ResidualStream } from "./stream.js";

/** Updates the residual stream in place. */
export interface Step {
  advance(stream: Tensor /* [tokens, width] */, pass: Pass): Promise<void>;
}

export interface PlacedStep {
  readonly site: Site;
  readonly step: Step;
}

export interface Head {
  readonly site: Site;
  /** From the residual stream to the matrices' input. */
  readonly leave: (stream: Tensor, ops: Ops) => Tensor;
  /** Consecutive rows of one matrix, which may be too large for a card's buffers. */
  readonly matrices: readonly Matrix[];
}

export interface NetworkParts {
  readonly embeddings: Table;
  /** From embeddings to the residual stream, where they differ. */
  readonly enter?: (embedded: Tensor, ops: Ops) => Tensor;
  /** The width of `Pass.carried`. */
  readonly carriedCols?: number;
  /** The last one must keep no state, because it runs only on the rows whose logits are wanted. */
  readonly steps: readonly PlacedStep[];
  readonly head: Head;
}

export interface Outputs {
  /** The rows of the pass whose logits are wanted, in rising order. */
  readonly rows: readonly number[];
  /** Called for each of them in turn, with its index in `rows`. */
  receive(logits: Float32Array, index: number): void;
}

/** Logits are large, so the head takes only this many rows at a time. */
export const HEAD_ROWS = 8;

/** A whole model: tokens in, logits out. */
export class Network {
  constructor(readonly parts: NetworkParts) {}

  /** Returns false if `cancelled` said yes, which is asked before each step. */
  async forward(places: Places, outputs: Outputs, cancelled: () => boolean): Promise<boolean> {
    const { embeddings, enter, carriedCols, steps, head } = this.parts;
    const { ops, store, tokens } = places.host;
    const embedded = ops.tensor(tokens.length, embeddings.cols);
    await store.readRows(embeddings, tokens, embedded, ops.kernels);
    const stream = new ResidualStream(enter?.(embedded, ops) ?? embedded, places.host, carriedCols);
    for (const { site, step } of steps) {
      if (cancelled()) return false;
      if (step === steps[steps.length - 1].step) {
        if (outputs.rows.length === 0) return true;
        stream.keepRows(outputs.rows);
      }
      const pass = places.of(site);
      if (pass !== stream.pass) await stream.moveTo(pass);
      const marks = places.mark();
      await step.advance(stream.values, pass);
      places.rewind(marks);
      // No router makes the host wait in a dense layer, so nothing else would start the card before the head.
      if (site.name === "mlp") places.flush();
    }
    if (places.of(head.site) !== stream.pass) await stream.moveTo(places.of(head.site));
    await this.emit(stream, outputs);
    return true;
  }

  private async emit({ values, pass }: ResidualStream, outputs: Outputs): Promise<void> {
    const { embeddings, head } = this.parts;
    const { ops, places } = pass;
    const vocabulary = embeddings.rows;
    for (let first = 0; first < values.rows; first += HEAD_ROWS) {
      const marks = places.mark();
      const count = Math.min(HEAD_ROWS, values.rows - first);
      const input = ops.operand(head.leave(values.sliceRows(first, count), ops), head.matrices);
      const out = ops.tensor(count, vocabulary);
      const outs = out.split(...head.matrices.map(({ rows }: Matrix): number => rows));
      ops.kernels.multiply(head.matrices.map((matrix, i): Product => ({ matrix, input, out: outs[i] })));
      const logits = await places.read(out, pass);
      for (let i = 0; i < count; i++) outputs.receive(logits.subarray(i * vocabulary, (i + 1) * vocabulary), first + i);
      places.rewind(marks);
    }
  }
}
