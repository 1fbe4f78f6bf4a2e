// One layer's experts for many tokens, where cards are involved. The host groups the tokens by expert, and each expert is
// computed once, wherever it is.

import type { ExpertTable, ExpertWork } from "../backends/expert-operands.js";
import { multiplyExperts } from "../backends/expert-products.js";
import type { WritingKernels } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { PendingExperts } from "../layers/layer.js";
import { HOST } from "../policy/placement/layout.js";
import type { CardBank } from "../store/experts/card-bank.js";
import type { BankUse } from "../store/experts/ram.js";
import type { PlacedExpert, PlacedFetch, VramTier } from "../store/experts/vram.js";
import type { Places } from "./places.js";
import { flushAll } from "./places.js";
import type { PassContext } from "./recording.js";
import type { Choices, RoutedLayer } from "./routed-experts.js";
import { readyInputs, recordRoute, recordSorting, reserveWork } from "./routed-experts.js";

/** One place's share of the experts. Its results are in the order in which it got them. */
interface Share {
  readonly work: ExpertWork;
  /** Set where the layer's input is to be sent here first. */
  readonly inputOnHost?: Tensor;
  /** For each row of its results, the row that `findExperts` gave to that choice. */
  sortedRows: number[];
}

/** What JavaScript does between routing and the weighted sum. */
class ExpertsAcrossPlaces {
  private fetch?: PlacedFetch;
  /** Copies of the `SortedChoices`, whose tensors on the host get other contents. */
  private tokens = new Int32Array(0);
  private resultRows = new Int32Array(0);

  /** `own` is the layer's place, where `ownRows` takes the row of each choice among its results. */
  constructor(
    private readonly use: BankUse,
    private readonly table: ExpertTable,
    private readonly choices: Choices,
    private readonly shares: ReadonlyMap<number, Share>,
    private readonly own: number,
    private readonly ownRows: Tensor,
  ) {}

  start(context: PassContext): void {
    this.tokens = this.choices.tokens.indices().slice();
    this.resultRows = this.choices.resultRows.indices().slice();
    for (const share of this.shares.values()) share.sortedRows = [];
    this.fetch = (context.vram as VramTier).fetchExperts(this.choices.use, this.use, true);
    this.compute(this.fetch.onCards, context);
    // A shared expert follows. On a card it joins this work, and on the host it runs beside it.
    if (this.own === HOST) flushAll(context.cards);
  }

  async finish(context: PassContext): Promise<void> {
    const fetch = this.fetch as PlacedFetch;
    flushAll(context.cards);
    for (let batch = await fetch.next(context.kernels); batch.length > 0; batch = await fetch.next(context.kernels)) {
      this.compute(batch, context);
      flushAll(context.cards);
    }
    const rowOfSorted = new Int32Array(this.tokens.length);
    for (const [row, sorted] of (await this.gather(context)).entries()) rowOfSorted[sorted] = row;
    kernelsAt(this.own, context).write(
      this.resultRows.map((sorted: number): number => rowOfSorted[sorted]),
      this.ownRows,
    );
  }

  private compute(batch: readonly PlacedExpert[], context: PassContext): void {
    const starts = this.table.starts.indices();
    for (let first = 0, end = 1; first < batch.length; first = end++) {
      const { place } = batch[first];
      while (batch[end]?.place === place) end++;
      const { work, inputOnHost, sortedRows } = this.shares.get(place) as Share;
      const kernels = kernelsAt(place, context);
      const firstRow = sortedRows.length;
      if (firstRow === 0 && inputOnHost) context.cards[place].send(inputOnHost, work.inputs[0].values);
      if (firstRow === 0) readyInputs(kernels, work);
      const members = batch.slice(first, end);
      for (const { expert, rows } of members) for (let i = 0; i < rows; i++) sortedRows.push(starts[expert] + i);
      const tokens = Int32Array.from(sortedRows.slice(firstRow), (row: number): number => this.tokens[row]);
      kernels.write(tokens, work.tokens.sliceColumns(firstRow, tokens.length));
      multiplyExperts(kernels, work, members, firstRow);
    }
  }

  /** Brings every other place's results to the layer's own, by way of the host. Gives the `sortedRows` of them all. */
  private async gather({ cards }: PassContext): Promise<number[]> {
    const [own, host] = [this.shares.get(this.own) as Share, this.shares.get(HOST)];
    if (!host) return own.sortedRows;
    const waits: Promise<void>[] = [];
    for (const [place, share] of this.shares) {
      if (share === own || share === host) continue;
      if (share.sortedRows.length > 0) cards[place].startFetch(filledRows(share), adopt(host, share));
      if (share.sortedRows.length > 0 || cards[place].expectsArrivals) waits.push(cards[place].wait());
    }
    await Promise.all(waits);
    if (own !== host && host.sortedRows.length > 0) cards[this.own].send(filledRows(host), adopt(own, host));
    return own.sortedRows;
  }
}

const kernelsAt = (place: number, { kernels, cards }: PassContext): WritingKernels =>
  place === HOST ? kernels : cards[place].kernels;

const filledRows = ({ work, sortedRows }: Share): Tensor => work.results.sliceRows(0, sortedRows.length);

/** Makes room for another place's results after a share's own. */
function adopt(share: Share, other: Share): Tensor {
  const room = share.work.results.sliceRows(share.sortedRows.length, other.sortedRows.length);
  share.sortedRows = share.sortedRows.concat(other.sortedRows);
  return room;
}

/** `own` is where the layer runs, and `homes` has the cards that hold some of its experts. */
export function startAcrossPlaces(
  places: Places,
  layer: RoutedLayer,
  own: number,
  homes: ReadonlyMap<number, CardBank>,
): PendingExperts {
  const { bank, activation, x } = layer;
  const { recording, memory } = places;
  const staysOnCard = own !== HOST && memory.homes?.holdsAll(bank, own) === true;
  const routes = recordRoute(places, layer, own);
  const [chosen, onHost] = places.toHost(own, routes.experts, ...(staysOnCard ? [] : [x]));
  const choices = recordSorting(places, bank, chosen);

  const shares = new Map<number, Share>();
  for (const place of new Set(staysOnCard ? [own] : [own, HOST, ...homes.keys()])) {
    const ops = places.at(place);
    const isSent = place !== own && place !== HOST;
    const input = isSent ? ops.tensor(x.rows, x.cols) : place === own ? x : onHost;
    const tokens = place === HOST ? choices.tokens : ops.tensor(1, choices.tokens.cols);
    const work = reserveWork(ops, homes.get(place)?.format ?? bank, activation, input, tokens);
    shares.set(place, { work, inputOnHost: isSent ? onHost : undefined, sortedRows: [] });
  }
  const ops = places.at(own);
  const rows = own === HOST ? choices.resultRows : ops.tensor(1, choices.tokens.cols);
  const table = memory.directory.tables[bank.index];
  const experts = new ExpertsAcrossPlaces(recording.banks[choices.use], table, choices, shares, own, rows);
  recording.act((context: PassContext): void => experts.start(context));
  return {
    finish(): Tensor {
      recording.act((context: PassContext): Promise<void> => experts.finish(context));
      const { results } = (shares.get(own) as Share).work;
      const y = ops.tensor(x.rows, results.cols);
      ops.kernels.sumRows(results, rows, routes.weights, y);
      return y;
    },
  };
}
