import type { Gate } from "../backends/kernels.js";
import type { Tensor } from "../backends/tensor.js";
import { ExpertResults, ExpertShare, type Groups } from "../pass/expert-share.js";
import { HOST } from "../policy/placement/layout.js";
import type { ExpertBank } from "../store/experts/bank.js";
import type { ExpertStream, ReadyExpert } from "../store/store.js";
import type { Pass } from "./layer.js";
import type { Experts, StartExperts } from "./mixture-of-experts.js";
import type { Routes } from "./router.js";

/** Fills `rows` and `starts`, which have an entry for each expert. */
function groupByExpert(routes: Routes, rows: Int32Array, starts: Int32Array): Groups {
  rows.fill(0);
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

const placeOfExpert = ({ card }: ReadyExpert): number => card?.place ?? HOST;

/** One layer's chosen experts, each computed where it is. */
class ExpertWork {
  private readonly groups: Groups;
  private readonly stream: ExpertStream;
  private readonly shares = new Map<number, ExpertShare>();
  private readonly results = new Map<number, ExpertResults>();

  /** `onHost` is a copy of x. It is absent only where x's own card holds every expert. */
  constructor(
    private readonly layer: RoutedExperts,
    private readonly x: Tensor,
    private readonly onHost: Tensor | undefined,
    private readonly routes: Routes,
    private readonly pass: Pass,
  ) {
    this.groups = groupByExpert(routes, layer.rows, layer.starts);
    this.stream = pass.store.fetchExperts(layer.bank, this.groups);
    this.run(this.stream.onCards ?? []);
    // A shared expert follows. On a card it joins this work, and on the host it runs beside it.
    if (pass.place === HOST) pass.places.flush();
  }

  async finish(): Promise<Tensor> {
    const { stream, routes, x } = this;
    const { ops, places } = this.pass;
    const { kernels } = places.hostOps;
    places.flush();
    for (let batch = await stream.next(kernels); batch.length > 0; batch = await stream.next(kernels)) {
      this.run(batch);
      places.flush();
    }
    const results = this.resultsAt(this.pass.place);
    if (this.results.size > 1) await this.gather(results);
    const rows = new Int32Array(results.rows); // by choice
    for (let row = 0; row < rows.length; row++) rows[results.choices[row]] = row;
    // Summed in the router's order, so the result does not depend on which expert was ready first.
    const y = ops.tensor(x.rows, x.cols);
    ops.kernels.sumRows(results.values, ops.upload(rows), ops.upload(routes.weights, routes.perToken), y);
    return y;
  }

  /** A batch lists each place's experts together. */
  private run(batch: readonly ReadyExpert[]): void {
    for (let first = 0, end = 1; first < batch.length; first = end++) {
      while (end < batch.length && placeOfExpert(batch[end]) === placeOfExpert(batch[first])) end++;
      this.shareOf(batch[first]).run(batch.slice(first, end));
    }
  }

  private shareOf(expert: ReadyExpert): ExpertShare {
    const place = placeOfExpert(expert);
    const known = this.shares.get(place);
    if (known) return known;
    const { layer, pass } = this;
    const there = pass.places.at(place);
    const onHost = this.onHost as Tensor;
    const x = there === pass ? this.x : place === HOST ? onHost : pass.places.send(onHost, there);
    const bank = expert.card ?? layer.bank;
    const share = new ExpertShare(x, bank, layer.activation, this.groups, this.resultsAt(place), there.ops);
    this.shares.set(place, share);
    return share;
  }

  private resultsAt(place: number): ExpertResults {
    const results =
      this.results.get(place) ??
      new ExpertResults(this.routes.experts.length, this.x.cols, this.pass.places.at(place).ops);
    this.results.set(place, results);
    return results;
  }

  /** Brings every other place's results to the layer's own, by way of the host. */
  private async gather(own: ExpertResults): Promise<void> {
    const { places } = this.pass;
    const onHost = this.resultsAt(HOST);
    const fetches: Promise<void>[] = [];
    for (const [place, results] of this.results) {
      if (results !== own && results !== onHost)
        fetches.push(places.fetch(results.filled, places.at(place), onHost.adopt(results)));
    }
    await Promise.all(fetches);
    if (own !== onHost) places.send(onHost.filled, this.pass, own.adopt(onHost));
  }
}

/** Runs each chosen expert once, on all the tokens that chose it. */
export class RoutedExperts implements Experts {
  /** Room for a pass's groups, since allocating it takes longer than grouping one token's. */
  readonly rows: Int32Array;
  readonly starts: Int32Array;

  constructor(
    readonly bank: ExpertBank,
    readonly activation: Gate,
  ) {
    this.rows = new Int32Array(bank.experts);
    this.starts = new Int32Array(bank.experts);
  }

  prepare(x: Tensor /* [tokens, hidden] */, pass: Pass): StartExperts {
    const { place, places, store } = pass;
    let onHost = place === HOST ? x : undefined;
    if (!onHost && !store.holdsAll?.(this.bank, place)) {
      onHost = places.hostOps.tensor(x.rows, x.cols);
      // It arrives with the router's scores, whose wait also reports any failure.
      void places.fetch(x, pass, onHost);
    }
    return (routes: Routes): (() => Promise<Tensor>) => {
      const work = new ExpertWork(this, x, onHost, routes, pass);
      return (): Promise<Tensor> => work.finish();
    };
  }
}
