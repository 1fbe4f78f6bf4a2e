// Finds the best layout for two cards by trying them, which would take too long at start-up and needs a trace.
import { fillWithExperts } from "../../src/policy/placement/fill-cards.js";
import { type Hardware, HOST, type Layout, type Workload } from "../../src/policy/placement/layout.js";

/** The first `count` layers are in the first place, and the others in the second. */
type Cut = readonly [first: number, second: number, count: number];

interface Choice {
  readonly trunk: Cut;
  readonly head: number;
  /** Or else the cards that share each layer's experts. */
  readonly experts: Cut | { readonly shared: readonly number[] };
}

const placeIn = ([first, second, count]: Cut, layer: number): number => (layer < count ? first : second);

function layoutOf(workload: Workload, hardware: Hardware, { trunk, head, experts }: Choice): Layout | undefined {
  const places = workload.components.map(({ name, layer }): number =>
    name === "lmhead" ? head : placeIn(trunk, layer),
  );
  const homes = workload.banks.map(({ layer }) => ("shared" in experts ? experts.shared : [placeIn(experts, layer)]));
  const layout = fillWithExperts(workload, hardware, places, homes);
  return layout.usedBytes.every((bytes, card): boolean => bytes <= hardware.cards[card].budgetBytes)
    ? layout
    : undefined;
}

/**
 * Tries every kind of layout with layers cut at each of `steps` points: the trunk in one place, on both cards, or
 * on one until it is full; and experts on one card, by expert or by layer. Then it moves the head, and cuts the best finer.
 */
export function bestLayout(
  workload: Workload,
  hardware: Hardware,
  secondsOf: (layout: Layout) => number,
  steps: number,
): { layout: Layout; seconds: number } {
  const layers = workload.banks.length;
  const tried = new Map<string, { choice: Choice; layout: Layout; seconds: number }>();
  const attempt = (choice: Choice): void => {
    const layout = layoutOf(workload, hardware, choice);
    const key = JSON.stringify(layout);
    if (layout && !tried.has(key)) tried.set(key, { choice, layout, seconds: secondsOf(layout) });
  };
  const best = () => [...tried.values()].reduce((a, b) => (b.seconds < a.seconds ? b : a));

  const counts = Array.from({ length: steps + 1 }, (_: unknown, i: number): number => Math.round((i * layers) / steps));
  const cuts = (first: number, second: number): Cut[] => counts.map((count: number): Cut => [first, second, count]);
  const fullest = (first: number, second: number, head: number): Cut => {
    const fits = (count: number) =>
      layoutOf(workload, hardware, { trunk: [first, HOST, count], head, experts: { shared: [] } });
    let count = layers;
    while (count > 0 && !fits(count)) count--;
    return [first, second, count];
  };
  for (const experts of [...cuts(0, 1), { shared: [0, 1] }]) {
    for (const trunk of [...cuts(0, 1), [HOST, HOST, 0] as const])
      attempt({ trunk, head: placeIn(trunk, layers - 1), experts });
    for (const card of [0, 1]) {
      for (const rest of [1 - card, HOST]) attempt({ trunk: fullest(card, rest, card), head: card, experts });
    }
  }

  const shifted = <T extends Choice["experts"]>(cut: T, by: number): T | Cut =>
    "shared" in cut ? cut : [cut[0], cut[1], cut[2] + by];
  for (let before = Number.POSITIVE_INFINITY; best().seconds < before; ) {
    const { choice, seconds } = best();
    before = seconds;
    for (const head of [HOST, 0, 1]) attempt({ ...choice, head });
    for (const by of [-1, 1]) {
      const [trunk, experts] = [shifted(choice.trunk, by), shifted(choice.experts, by)];
      for (const change of [{ trunk }, { experts }, { trunk, experts }]) attempt({ ...choice, ...change });
    }
  }
  return best();
}
