import type { Matrix } from "../backends/matrix.js";
import type { Product } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Pass, PassInput, Step } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import type { Site } from "../store/sites.js";
import type { Table } from "../store/tables.js";
import { HEAD_ROWS } from "./head.js";
import type { HiddenWish, PassShape } from "./placed-pass.js";
import { PlacedPass } from "./placed-pass.js";
import type { PassContext, Recording } from "./recording.js";
import { gainsFromShortlist, recordShortlist } from "./shortlist.js";
import { ResidualStream } from "./stream.js";

export interface PlacedStep {
  readonly site: Site;
  readonly step: Step;
}

export interface Head {
  readonly site: Site;
  /** From the residual stream to the matrices' input. */
  readonly leave: (stream: Tensor, ops: Ops) => Tensor;
  /** Consecutive rows of one matrix, which may be too large for a card's buffers. A model that only embeds has none. */
  readonly matrices: readonly Matrix[];
  /** Where it is given, a logit becomes cap x tanh(logit / cap). */
  readonly cap?: number;
  /** Where the matrices are, if they are another network's. */
  readonly matrixSite?: Site;
}

export interface NetworkParts {
  readonly embeddings: Table;
  /** From embeddings to the residual stream, where they differ. */
  readonly enter?: (embedded: Tensor, ops: Ops, pass: Pass) => Tensor;
  /** The width of `Pass.carried`. */
  readonly carriedCols?: number;
  /** The last one must keep no state, because it runs only on the rows whose logits are wanted. */
  readonly steps: readonly PlacedStep[];
  readonly head: Head;
}

/** A whole model: tokens in, logits out. */
export class Network {
  private readonly embedding: PassInput;

  constructor(readonly parts: NetworkParts) {
    const { embeddings } = parts;
    this.embedding = {
      cols: embeddings.cols,
      async fill({ tokens, runs }, out, tables): Promise<void> {
        await tables.readRows(embeddings, tokens, out);
        for (const run of runs) run.pictures?.writeEmbeddings(run, out);
      },
    };
  }

  /**
   * Walks the layers, and gives the calls that they make. `wanted` has the rows whose logits are wanted, in rising order.
   * `beforeStep` gets the share of the steps that come before, and may add actions.
   */
  record(shape: PassShape, wanted: readonly number[], beforeStep?: (shareDone: number) => void): Recording {
    const { enter, carriedCols, steps, head } = this.parts;
    const { places, hidden } = shape;
    const needsAllRows = hidden?.rows === "all";
    const reachesHead = needsAllRows || wanted.length > 0;
    const host = new PlacedPass(shape, HOST);
    const embedded = host.input(this.embedding);
    const stream = new ResidualStream(enter?.(embedded, host.ops, host) ?? embedded, host, carriedCols);
    for (const [index, { site, step }] of (reachesHead ? steps : steps.slice(0, -1)).entries()) {
      beforeStep?.(index / steps.length);
      if (step === steps[steps.length - 1].step && !needsAllRows) stream.keepRows(wanted);
      stream.moveTo(shape.placeOf(site));
      const marks = places.mark();
      if (step.remember && !reachesHead && step === steps[steps.length - 2].step)
        step.remember(stream.values, stream.pass);
      else step.advance(stream.values, stream.pass);
      places.rewind(marks);
      // An eager pass takes the host a while, in which a card would idle: no router makes it wait in a dense layer.
      if (!shape.isReplayed && site.name === "mlp") places.flush();
    }
    if (reachesHead) {
      stream.moveTo(shape.placeOf(head.site));
      if (hidden) places.recording.hidden = this.recordHidden(stream, hidden);
      if (needsAllRows) stream.keepRows(wanted);
      if (head.matrices.length === 0 || shape.runs.some(({ skipsHead }) => skipsHead)) this.recordEmbeddings(stream);
      else this.recordHead(stream);
    }
    places.finish();
    return places.recording;
  }

  /** Delivers the output matrix's input, in the groups in which logits would come. */
  private recordEmbeddings({ values, pass }: ResidualStream): void {
    const { places } = pass.shape;
    for (let first = 0; first < values.rows; first += HEAD_ROWS) {
      const marks = places.mark();
      const rows = values.sliceRows(first, Math.min(HEAD_ROWS, values.rows - first));
      const [hidden] = places.toHost(pass.place, this.parts.head.leave(rows, pass.ops));
      places.recording.act((context: PassContext): void => context.deliver({ first, logits: hidden, products: [] }));
      places.rewind(marks);
    }
  }

  private recordHidden({ values, pass }: ResidualStream, { form }: HiddenWish): Tensor {
    const hidden = form === "stream" ? pass.ops.copy(values) : this.parts.head.leave(values, pass.ops);
    return pass.shape.places.toHostLater(pass.place, hidden);
  }

  private recordHead({ values, pass }: ResidualStream): void {
    const { embeddings, head } = this.parts;
    const { places, placeOf, shortlists } = pass.shape;
    const place = placeOf(head.matrixSite ?? head.site);
    const ops = places.at(place);
    for (let first = 0; first < values.rows; first += HEAD_ROWS) {
      const marks = places.mark();
      const count = Math.min(HEAD_ROWS, values.rows - first);
      const left = head.leave(values.sliceRows(first, count), pass.ops);
      const input = ops.operand(places.move(left, pass.place, place), head.matrices);
      const out = ops.tensor(count, embeddings.rows);
      const outs = out.split(...head.matrices.map(({ rows }: Matrix): number => rows));
      const products = head.matrices.map((matrix: Matrix, i: number): Product => ({ matrix, input, out: outs[i] }));
      // The host's product is left until its receivers are known, since they decide whether it can be screened.
      if (place !== HOST) ops.kernels.multiply(products);
      const group = {
        first,
        products: place === HOST ? products : [],
        cap: head.cap,
        ...(place !== HOST && shortlists && values.rows <= HEAD_ROWS && gainsFromShortlist(out.cols)
          ? recordShortlist(places, place, out)
          : { logits: places.toHost(place, out)[0] }),
      };
      if (first + count === values.rows) places.recording.lastGroup = group;
      else places.recording.act((context: PassContext): void => context.deliver(group));
      places.rewind(marks);
    }
  }
}
