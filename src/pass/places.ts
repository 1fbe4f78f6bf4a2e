import type { Remote } from "../backends/gpu/link.js";
import type { Kernels } from "../backends/kernels.js";
import type { Ops } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { Layer, Pass } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import type { Site } from "../store/sites.js";

/** The host and the cards of one pass, and the ways between them. Cards reach each other only through RAM. */
export class Places {
  readonly host: Pass;
  private readonly passes: Pass[];

  constructor(
    common: Pick<Pass, "store" | "tokens" | "runs">,
    readonly hostOps: Ops<Kernels>,
    private readonly cards: readonly Remote[] = [],
  ) {
    const { store, tokens, runs } = common;
    this.passes = [hostOps, ...cards.map(({ ops }: Remote): Ops => ops)].map(
      (ops: Ops, i: number): Pass => ({ ops, store, tokens, runs, places: this, place: HOST + i, carried: undefined }),
    );
    [this.host] = this.passes;
  }

  at(place: number): Pass {
    return this.passes[place - HOST];
  }

  of(site: Site): Pass {
    return this.at(site.place);
  }

  mark(): number[] {
    return this.passes.map(({ ops }: Pass): number => ops.mark());
  }

  rewind(marks: readonly number[]): void {
    for (let i = 0; i < marks.length; i++) this.passes[i].ops.rewind(marks[i]);
  }

  /** Sets the cards to work on what they have been given. */
  flush(): void {
    for (const card of this.cards) card.flush();
  }

  send(onHost: Tensor, to: Pass, out: Tensor = to.ops.tensor(onHost.rows, onHost.cols)): Tensor {
    this.cards[to.place].send(onHost, out);
    return out;
  }

  fetch(x: Tensor, from: Pass, onHost: Tensor): Promise<void> {
    return this.cards[from.place].fetch(x, onHost);
  }

  /** The numbers of a tensor, which last as long as the host's scratch does. */
  async read(x: Tensor, from: Pass): Promise<Float32Array> {
    return this.hostOps.kernels.read(from === this.host ? x : await this.move(x, from, this.host));
  }

  async move(x: Tensor, from: Pass, to: Pass): Promise<Tensor> {
    if (from === this.host) return this.send(x, to);
    const onHost = this.hostOps.tensor(x.rows, x.cols);
    await this.fetch(x, from, onHost);
    return to === this.host ? onHost : this.send(onHost, to);
  }
}

/** A layer inside another that may run in a different place. */
export class Placed implements Layer {
  constructor(
    private readonly site: Site,
    private readonly layer: Layer,
  ) {}

  forward(x: Tensor, pass: Pass): Tensor | Promise<Tensor> {
    const there = pass.places.of(this.site);
    return there === pass ? this.layer.forward(x, pass) : this.visit(x, pass, there);
  }

  private async visit(x: Tensor, pass: Pass, there: Pass): Promise<Tensor> {
    const { places } = pass;
    const y = await this.layer.forward(await places.move(x, pass, there), there);
    return places.move(y, there, pass);
  }
}
