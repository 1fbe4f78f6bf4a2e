import { formatBytes, TierwiseError } from "../../errors.js";
import { sum } from "../../numbers.js";
import { cardBytes, expertPrices, fillWithExperts, placeTrunk } from "./fill-cards.js";
import { type Bank, type Component, type Hardware, HOST, type Layout, type Workload } from "./layout.js";
import { type HOMES, type PlaceList, type Placing, placeAlong } from "./place-list.js";
import { tokenSeconds } from "./token-time.js";

export interface PlacementOptions {
  readonly place: Placing;
  readonly home: (typeof HOMES)[number];
  /** Whether the user asked for these cards, so that leaving them all unused is no choice. */
  readonly insisted: boolean;
}

export interface Candidate {
  readonly name: string;
  readonly layout: Layout;
  readonly seconds: number;
}

/** Where experts have their homes. */
interface ExpertSpread {
  readonly name: string;
  cardsFor(layer: number): readonly number[];
  /** Whether a layer's trunk goes with its experts. */
  readonly ranged?: boolean;
}

const CUTS = 11;
const WITH_THEM = "trunk with them";

const listed = (cards: readonly number[]): string => `card${cards.length > 1 ? "s" : ""} ${cards.join(", ")}`;
const layerCount = ({ components }: Workload): number => components[components.length - 1].layer;

/** Consecutive layers for each card, in proportion to its weight. The head goes with the last layer. */
function ranges(workload: Workload, cards: readonly number[], weights: readonly number[]): ExpertSpread {
  const layers = layerCount(workload);
  const ends = cards.map((_: number, i: number): number => {
    const fair = Math.round((layers * sum(weights.slice(0, i + 1))) / (sum(weights) || 1));
    return Math.min(Math.max(fair, i + 1), Math.max(layers - (cards.length - 1 - i), 1));
  });
  return {
    name: `by layer (${ends.map((end, i): string => `${end - (ends[i - 1] ?? 0)} on card ${cards[i]}`).join(", ")})`,
    cardsFor: (layer) => [
      cards[ends.findIndex((end: number): boolean => Math.min(layer, layers - 1) < end)] ?? cards[0],
    ],
    ranged: true,
  };
}

/** The ways to share experts among these cards, which are listed fastest first. */
function expertSpreads(
  workload: Workload,
  hardware: Hardware,
  cards: readonly number[],
  home: PlacementOptions["home"],
): ExpertSpread[] {
  if (cards.length === 1) return [{ name: `on ${listed(cards)}`, cardsFor: () => cards }];
  const specs = cards.map((card: number) => hardware.cards[card]);
  const modelBytes =
    sum(workload.components.map(cardBytes)) +
    sum(workload.banks.map(({ slotBytes }: Bank): number => slotBytes * workload.expertsPerLayer));
  // Where the model fits, the faster cards take all that they can hold.
  const filled = specs.map(({ budgetBytes }, i): number => {
    const leftBytes = modelBytes - sum(specs.slice(0, i).map((spec): number => spec.budgetBytes));
    return Math.max(Math.min(budgetBytes, leftBytes), 0);
  });
  const bySpeed = [0, 0.5, 1].map((power) => specs.map((spec) => spec.budgetBytes * spec.bytesPerSecond ** power));
  const byLayer = (home === "layer" ? bySpeed : [...bySpeed, filled]).map((weights) =>
    ranges(workload, cards, weights),
  );
  const byExpert = { name: `by expert on ${listed(cards)}`, cardsFor: () => cards };
  return home === "expert" ? [byExpert] : home === "layer" ? byLayer : [...byLayer, byExpert];
}

/** Ways to cut the layers in two, with either card first. Sizes and speeds say too little of a card that waits long. */
const cuts = (workload: Workload, pair: readonly number[]): ExpertSpread[] =>
  [pair, pair.toReversed()].flatMap((cards: readonly number[]): ExpertSpread[] =>
    Array.from({ length: CUTS }, (_: unknown, i: number): ExpertSpread => ranges(workload, cards, [i + 1, CUTS - i])),
  );

/** By card: the bytes that this trunk leaves for experts. */
const roomBeside = (
  { components }: Workload,
  hardware: Hardware,
  cards: readonly number[],
  places: readonly number[],
): number[] =>
  cards.map((card: number): number => {
    const trunkBytes = sum(components.filter((_, index): boolean => places[index] === card).map(cardBytes));
    return Math.max(hardware.cards[card].budgetBytes - hardware.cards[card].scratchBytes - trunkBytes, 1);
  });

const homesOf = ({ banks }: Workload, { cardsFor }: ExpertSpread): Layout["homes"] =>
  banks.map(({ layer }) => cardsFor(layer));

/** Every set of cards that is worth a try: the fastest few, and each alone. */
function cardSets(cards: readonly number[]): number[][] {
  const leading = cards.map((_: number, count: number): number[] => cards.slice(0, cards.length - count));
  return [...leading, ...cards.slice(1).map((card: number): number[] => [card])];
}

const fastestFirst = ({ cards }: Hardware): number[] =>
  Array.from(cards.keys()).sort((a: number, b: number): number => cards[b].bytesPerSecond - cards[a].bytesPerSecond);

function automaticLayouts(workload: Workload, hardware: Hardware, options: PlacementOptions): [string, Layout][] {
  const { place, home, insisted } = options;
  const all = fastestFirst(hardware);
  const outruns = (card: number): boolean =>
    place === "all" || hardware.cards[card].bytesPerSecond > hardware.host.bytesPerSecond;
  const expertPrice = place === "all" ? (): number => 0 : expertPrices(workload);
  const noTrunk = workload.components.map((): number => HOST);
  const distinct = new Map<string, [string, number[]]>();
  for (const cards of place === "off" ? [] : cardSets(all.filter(outruns))) {
    const places = placeTrunk(workload, hardware, () => cards, expertPrice);
    const used = cards.filter((card: number): boolean => places.includes(card));
    if (used.length > 0) distinct.set(places.join(), [`trunk on ${listed(used)}`, places]);
  }
  const trunks = [...distinct.values()];
  // `all` means all, so the trunk is not left to the estimate.
  if (place === "all" && trunks.length > 0) trunks.length = 1;
  else trunks.push(["trunk on the CPU", noTrunk]);

  const trunkWith = ({ cardsFor }: ExpertSpread): number[] =>
    placeTrunk(workload, hardware, (layer) => cardsFor(layer).filter(outruns), expertPrice);
  const layouts: [string, Layout][] = [];
  const add = (spread: ExpertSpread, name: string, places: number[]): void => {
    const layout = fillWithExperts(workload, hardware, places, homesOf(workload, spread));
    layouts.push([workload.banks.length > 0 || name === WITH_THEM ? `experts ${spread.name}, ${name}` : name, layout]);
  };
  for (const cards of home === "auto" && place !== "all" ? cardSets(all) : [all]) {
    for (const spread of expertSpreads(workload, hardware, cards, home)) {
      const own: [string, number[]][] = spread.ranged && place !== "off" ? [[WITH_THEM, trunkWith(spread)]] : [];
      const others = home === "layer" && own.length > 0 ? trunks.filter(([, places]) => places === noTrunk) : trunks;
      for (const [name, places] of [...own, ...others]) add(spread, name, places);
    }
    if (home !== "auto" || cards.length === 1) continue;
    // The trunk may leave the cards room in quite other proportions than their sizes.
    for (const [name, places] of trunks)
      add(ranges(workload, cards, roomBeside(workload, hardware, cards, places)), name, places);
    for (const spread of cards.length === 2 && place === "auto" ? cuts(workload, cards) : [])
      add(spread, WITH_THEM, trunkWith(spread));
  }
  if (place === "auto" && !insisted) {
    layouts.unshift([
      "no card",
      fillWithExperts(
        workload,
        hardware,
        noTrunk,
        workload.banks.map((): number[] => []),
      ),
    ]);
  }
  return layouts;
}

/** Components that a list does not name: `dnout` follows `dnproj`, and a router follows its layer. */
function listedPlaces(workload: Workload, hardware: Hardware, list: PlaceList): number[] {
  const { components } = workload;
  const spread = ranges(
    workload,
    fastestFirst(hardware),
    fastestFirst(hardware).map((card) => hardware.cards[card].budgetBytes),
  );
  const places: number[] = [];
  components.forEach(({ name, layer, parent, lacks }: Component, index: number): void => {
    const wish = list[name];
    const nth = components.slice(0, index).filter((other: Component): boolean => other.name === name).length;
    if (wish) places.push(wish === "all" ? spread.cardsFor(layer)[0] : placeAlong(wish, nth));
    else {
      const followed =
        name === "dnout" ? places[parent as number] : name === "router" ? (places[index - 1] ?? HOST) : HOST;
      places.push(lacks[followed] ? HOST : followed);
    }
    if (lacks[places[index]]) {
      throw new TierwiseError(
        `--place puts ${name} of layer ${layer} on card ${places[index]}, which lacks ${lacks[places[index]]}. Leave it on the CPU.`,
      );
    }
  });
  return places;
}

function listedLayouts(
  workload: Workload,
  hardware: Hardware,
  list: PlaceList,
  home: PlacementOptions["home"],
): [string, Layout][] {
  for (const { place } of Object.values(list).flatMap((wish) => (wish === "all" ? [] : wish))) {
    if (place < hardware.cards.length) continue;
    throw new TierwiseError(
      `--place names card ${place}, but the cards in use are numbered 0 to ${hardware.cards.length - 1}. --gpu chooses them.`,
    );
  }
  const places = listedPlaces(workload, hardware, list);
  const { experts = "all" } = list;
  let choices: [string, Layout["homes"]][];
  if (experts !== "all" && experts.some(({ layers }): boolean => layers !== undefined)) {
    choices = [
      ["as listed", workload.banks.map((_, nth) => [placeAlong(experts, nth)].filter((card) => card !== HOST))],
    ];
  } else {
    const cards = fastestFirst(hardware).filter(
      (card) => experts === "all" || experts.some(({ place }) => place === card),
    );
    const ways =
      cards.length > 0 ? expertSpreads(workload, hardware, cards, home) : [{ name: "on the CPU", cardsFor: () => [] }];
    choices = ways.map((spread: ExpertSpread) => [spread.name, homesOf(workload, spread)]);
  }
  return choices.map(([name, homes]): [string, Layout] => {
    const layout = fillWithExperts(workload, hardware, places, homes);
    layout.usedBytes.forEach((bytes: number, card: number): void => {
      if (bytes <= hardware.cards[card].budgetBytes) return;
      throw new TierwiseError(
        `--place needs ${formatBytes(bytes)} on card ${card}, which has ${formatBytes(hardware.cards[card].budgetBytes)} to give. Place less there, or lower --context.`,
      );
    });
    return [`experts ${name}, trunk as listed`, layout];
  });
}

/** The layouts that the options allow, quickest first. */
export function rankLayouts(workload: Workload, hardware: Hardware, options: PlacementOptions): Candidate[] {
  const { place, home } = options;
  const layouts =
    typeof place === "string"
      ? automaticLayouts(workload, hardware, options)
      : listedLayouts(workload, hardware, place, home);
  const distinct = new Map<string, Candidate>();
  for (const [name, layout] of layouts) {
    const key = JSON.stringify(layout);
    if (!distinct.has(key)) distinct.set(key, { name, layout, seconds: tokenSeconds(workload, hardware, layout) });
  }
  return [...distinct.values()].sort((a: Candidate, b: Candidate): number => a.seconds - b.seconds);
}
