import type { Gate } from "../backends/operands.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass, PassInput, PendingExperts, RouterScores, Run } from "../layers/layer.js";
import { sum } from "../numbers.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertBank } from "../store/experts/bank.js";
import { routesOnCards } from "../store/experts/card-bank.js";
import type { Site } from "../store/sites.js";
import { startAcrossPlaces } from "./card-experts.js";
import { startByChoice } from "./chosen-experts.js";
import type { Places } from "./places.js";
import type { Commit } from "./recording.js";
import { startOnCpu } from "./routed-experts.js";

/** Asks a pass for the hidden state that a prediction head takes: the residual stream, or the output matrix's input. */
export interface HiddenWish {
  readonly form: "stream" | "output";
  readonly rows: "all" | "wanted";
}

/** What all places share of a pass that is being recorded. */
export interface PassShape {
  readonly places: Places;
  readonly runs: readonly Run[];
  readonly isReplayed?: boolean;
  readonly hidden?: HiddenWish;
  /** Whether a head on a card sends only its largest logits. */
  readonly shortlists?: boolean;
  /** Where a site runs. */
  placeOf(site: Site): number;
}

/** A pass, as the layers of one place see it. */
export class PlacedPass implements Pass {
  readonly ops: Ops;
  readonly runs: readonly Run[];
  carried?: Tensor;

  constructor(
    readonly shape: PassShape,
    readonly place: number,
  ) {
    this.ops = shape.places.at(place);
    this.runs = shape.runs;
  }

  input(source: PassInput): Tensor {
    const { places } = this.shape;
    const { inputs } = places.recording;
    const tokens = sum(this.runs.map(({ rows }: Run): number => rows));
    const onHost = inputs.get(source) ?? places.inputBlock.tensor(tokens, source.cols);
    inputs.set(source, onHost);
    return places.move(onHost, HOST, this.place);
  }

  onCommit(run: Run, record: Commit["record"]): void {
    this.shape.places.recording.commits.push({ run: this.runs.indexOf(run), place: this.place, record });
  }

  startExperts(bank: ExpertBank, activation: Gate, x: Tensor, scores: RouterScores): PendingExperts {
    const { places } = this.shape;
    const homes = places.memory.homes?.homesOf(bank) ?? new Map();
    const layer = { bank, activation, x, scores };
    if (this.place === HOST && homes.size === 0) return startOnCpu(places, layer);
    return (routesOnCards(bank, x.rows) ? startByChoice : startAcrossPlaces)(places, layer, this.place, homes);
  }
}

/** A layer inside another, which may run in a different place. */
export class Placed implements Layer {
  constructor(
    private readonly site: Site,
    private readonly layer: Layer,
  ) {}

  forward(x: Tensor, pass: PlacedPass): Tensor {
    const { shape, place } = pass;
    const own = shape.placeOf(this.site);
    if (own === place) return this.layer.forward(x, pass);
    const y = this.layer.forward(shape.places.move(x, place, own), new PlacedPass(shape, own));
    return shape.places.move(y, own, place);
  }
}
