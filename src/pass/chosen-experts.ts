// One layer's experts for a few tokens, where cards are involved. Each card looks up the choices in its own directory
// and computes those that it has. The CPU computes the rest meanwhile.

import type { ExpertTable, ExpertWork } from "../backends/expert-operands.js";
import { matrixRoom } from "../backends/expert-operands.js";
import type { ChosenProduct } from "../backends/gpu/card-kernels.js";
import { readyOperand } from "../backends/ops.js";
import type { Tensor } from "../backends/tensor.js";
import type { PendingExperts } from "../layers/layer.js";
import { sum } from "../numbers.js";
import { HOST } from "../policy/placement/layout.js";
import type { CardBank } from "../store/experts/card-bank.js";
import type { BankUse } from "../store/experts/ram.js";
import type { PlacedFetch, VramTier } from "../store/experts/vram.js";
import type { Places } from "./places.js";
import { flushAll } from "./places.js";
import type { PassContext } from "./recording.js";
import type { RoutedLayer } from "./routed-experts.js";
import { readyInputs, recordRoute, recordSorting, reserveWork } from "./routed-experts.js";

/** Records a card's work on `experts`, which is one row of choices. Gives the results, with a row for each choice. */
function recordOnCard(places: Places, card: number, bank: CardBank, layer: RoutedLayer, experts: Tensor): Tensor {
  const [ops, kernels] = [places.at(card), places.recording.kernelsOn(card)];
  const { format, directory } = bank;
  const work = reserveWork(ops, format, layer.activation, layer.x, experts);
  const { inputs, gates, hidden, results } = work;
  const outs = [gates, hidden.values, results];
  const multiply = (...parts: number[]): void => {
    const products = parts.map(
      (part: number): ChosenProduct => ({
        shape: format.shapes[part],
        offset: sum(format.shapes.slice(0, part).map(matrixRoom)),
        input: inputs[part] ?? hidden,
        out: outs[part],
      }),
    );
    kernels.multiplyChosen(directory, experts, products);
    for (const part of format.biases ? parts : []) {
      const mark = ops.mark();
      const biases = ops.tensor(experts.cols, outs[part].cols);
      kernels.sumRows((format.biases as Tensor[])[part], experts, bank.ones.sliceRows(0, experts.cols), biases);
      ops.add(outs[part], biases);
      ops.rewind(mark);
    }
  };
  readyInputs(kernels, work);
  multiply(0, 1);
  ops.gate(layer.activation, gates, hidden.values);
  readyOperand(kernels, hidden);
  multiply(2);
  return results;
}

/** What JavaScript does for the choices that the layer's own place does not have. Their results pass through the host's. */
class OtherPlaces {
  private fetch?: PlacedFetch;

  /** `experts` and `resultRows` are on the host, and by choice. `onCards` has each card's results, and `own` sums them. */
  constructor(
    private readonly index: number,
    private readonly use: BankUse,
    private readonly table: ExpertTable,
    private readonly experts: Tensor,
    private readonly resultRows: Tensor,
    private readonly onHost: ExpertWork,
    private readonly onCards: ReadonlyMap<number, Tensor>,
    private readonly own: number,
  ) {}

  start({ vram, cards }: PassContext): void {
    this.fetch = (vram as VramTier).fetchExperts(this.index, this.use, false);
    // A shared expert follows. On a card it joins this work, and on the host it runs beside it.
    if (this.own === HOST) flushAll(cards);
  }

  /** Gives no promise where the layer's own card had every expert. */
  finish(context: PassContext): Promise<void> | undefined {
    const { onCards, misses } = this.fetch as PlacedFetch;
    const isAllOwn = misses === 0 && onCards.every(({ place }): boolean => place === this.own);
    return isAllOwn ? undefined : this.bringTogether(context);
  }

  private async bringTogether(context: PassContext): Promise<void> {
    const { cards } = context;
    const { onCards, own } = this;
    const fetch = this.fetch as PlacedFetch;
    flushAll(cards);
    if (fetch.misses > 0) await this.computeMisses(fetch, context);
    const resultRows = this.resultRows.indices();
    const onHost = (choice: number): Tensor => this.onHost.results.sliceRows(resultRows[choice], 1);
    const onCard = (card: number, choice: number): Tensor => (onCards.get(card) as Tensor).sliceRows(choice, 1);
    const placeOf = (expert: number): number => fetch.onCards.find((each) => each.expert === expert)?.place ?? HOST;
    const places = this.experts.indices().map(placeOf);
    const waits: Promise<void>[] = [];
    for (const card of onCards.keys()) {
      if (card === own || !(places.includes(card) || cards[card].expectsArrivals)) continue;
      for (const [choice, place] of places.entries())
        if (place === card) cards[card].startFetch(onCard(card, choice), onHost(choice));
      waits.push(cards[card].wait());
    }
    if (waits.length > 0) await Promise.all(waits);
    if (own === HOST) return;
    for (const [choice, place] of places.entries())
      if (place !== own) cards[own].send(onHost(choice), onCard(own, choice));
  }

  private async computeMisses(fetch: PlacedFetch, { kernels }: PassContext): Promise<void> {
    const starts = this.table.starts.indices();
    // The CPU's kernel then takes them to be done.
    for (const { expert } of fetch.onCards) starts[expert] = -1;
    readyInputs(kernels, this.onHost);
    while ((await fetch.next(kernels)).length > 0) kernels.experts(this.table, this.onHost);
  }
}

/** `rows` starts with each choice's row of the results. */
function recordSum(places: Places, place: number, rows: Tensor, results: Tensor, weights: Tensor): Tensor {
  const ops = places.at(place);
  const y = ops.tensor(weights.rows, results.cols);
  ops.kernels.sumRows(results, rows.sliceColumns(0, results.rows), weights, y);
  return y;
}

/** The card has every expert of the layer. The host hears of the choices whenever it next waits for that card. */
function startOnOneCard(places: Places, layer: RoutedLayer, card: number, bank: CardBank): PendingExperts {
  const routes = recordRoute(
    places,
    layer,
    card,
    places.choiceLog.add(card, { bank: layer.bank, tokens: layer.x.rows }),
  );
  const experts = routes.experts.reshape(routes.experts.rows * routes.experts.cols);
  const results = recordOnCard(places, card, bank, layer, experts);
  return { finish: (): Tensor => recordSum(places, card, bank.inOrder, results, routes.weights) };
}

/** `own` is where the layer runs, and `homes` has the cards that hold some of its experts. */
export function startByChoice(
  places: Places,
  layer: RoutedLayer,
  own: number,
  homes: ReadonlyMap<number, CardBank>,
): PendingExperts {
  const { bank, activation, x } = layer;
  const { recording, memory } = places;
  const ownBank = homes.get(own);
  if (ownBank && memory.homes?.holdsAll(bank, own)) return startOnOneCard(places, layer, own, ownBank);

  const routes = recordRoute(places, layer, own);
  const choices = x.rows * bank.perToken;
  // A card that has none of the layer's experts is sent only their sum.
  const summer = ownBank ? own : HOST;
  const [chosen, xOnHost, weights] = places.toHost(own, routes.experts, x, ...(ownBank ? [] : [routes.weights]));
  const { use, tokens, resultRows } = recordSorting(places, bank, chosen);
  const experts = chosen.reshape(choices);
  const onHost = reserveWork(places.at(HOST), bank, activation, xOnHost, tokens);
  const onCards = new Map<number, Tensor>();
  for (const [card, cardBank] of homes) {
    const input = card === own ? x : places.send(xOnHost, card);
    const there = card === own ? routes.experts.reshape(choices) : places.send(experts, card);
    onCards.set(card, recordOnCard(places, card, cardBank, { ...layer, x: input }, there));
  }
  const table = memory.directory.tables[bank.index];
  const others = new OtherPlaces(use, recording.banks[use], table, experts, resultRows, onHost, onCards, summer);
  recording.act((context: PassContext): void => others.start(context));
  return {
    finish(): Tensor {
      recording.act((context: PassContext): unknown => others.finish(context));
      if (ownBank) return recordSum(places, own, ownBank.inOrder, onCards.get(own) as Tensor, routes.weights);
      return places.move(recordSum(places, HOST, resultRows, onHost.results, weights), HOST, own);
    },
  };
}
