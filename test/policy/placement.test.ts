import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { judgeAuto } from "../../scripts/cards/judge.js";
import { expertBytes, hardwareOf, PAIRS, qwenLike } from "../../scripts/cards/rigs.js";
import { TierwiseError } from "../../src/errors.js";
import { sum } from "../../src/numbers.js";
import { HOST, homeOf } from "../../src/policy/placement/layout.js";
import { parsePlacing } from "../../src/policy/placement/place-list.js";
import { rankLayouts } from "../../src/policy/placement/placement.js";
import { slowestSeconds } from "../../src/policy/placement/slowest-worker.js";
import { topics } from "./topics.js";

const MODEL = qwenLike(8, 256);
const AUTO = { place: "auto", home: "auto", insisted: false };

const rank = (cards, wishes, workload = MODEL) =>
  rankLayouts(workload, hardwareOf(MODEL, cards), { ...AUTO, ...wishes });
const choose = (...args) => rank(...args)[0].layout;
const placesIn = ({ places }) => [...new Set(places)].sort();
const slotsOn = ({ pools }, card) => sum(pools.map((pool) => (pool.card === card ? pool.slots : 0)));

describe("one card", () => {
  test("takes the whole trunk, and experts in the rest of its memory", () => {
    const layout = choose([["middling", 0.35]]);
    expect(placesIn(layout)).toEqual([0]);
    expect(0.35 * expertBytes(MODEL) - layout.usedBytes[0]).toBeLessThan(2 * MODEL.banks[0].slotBytes);
  });

  test("that is small takes whole layers, and those with a long KV cache last", () => {
    const { places } = choose([["middling", 0.07]]);
    for (const [i, { layer, name }] of MODEL.components.entries()) {
      expect(places[i], `${name} ${layer}`).toBe(layer % 4 === 3 ? HOST : 0);
    }
  });

  test("that is slower than the CPU gets no trunk, and its memory goes to experts", () => {
    const slower = [["slower than the CPU", 0.35]];
    for (const { layout } of [...rank(slower), ...rank(slower, { insisted: true })])
      expect(placesIn(layout)).toEqual([HOST]);
    expect(slotsOn(choose(slower, { insisted: true }), 0)).toBeGreaterThan(slotsOn(choose([["middling", 0.35]]), 0));
  });

  test("that would only hold the CPU up is left unused, unless it was named", () => {
    const { host, cards } = hardwareOf(MODEL, [["slow", 0.35]]);
    const hardware = { host, cards: [{ ...cards[0], bytesPerSecond: 2e9 }] };
    expect(rankLayouts(MODEL, hardware, AUTO)[0].layout.usedBytes).toEqual([0]);
    expect(slotsOn(rankLayouts(MODEL, hardware, { ...AUTO, insisted: true })[0].layout, 0)).toBeGreaterThan(0);
  });

  test("gets the trunk with --place all however slow it is, and none with --place off however fast", () => {
    expect(placesIn(choose([["slower than the CPU", 0.35]], { place: "all" }))).toEqual([0]);
    expect(placesIn(choose([["fast", 2]], { place: "off" }))).toEqual([HOST]);
  });

  test("leaves what it lacks on the CPU, with whatever runs inside that", () => {
    const components = MODEL.components.map((part) => ({
      ...part,
      lacks: part.name === "dnproj" ? ["deltaRule"] : [],
    }));
    const banks = MODEL.banks.map((bank) => ({ ...bank, lacks: bank.layer === 2 ? ["IQ1_S products"] : [] }));
    const { places, homes } = choose([["fast", 2]], {}, { ...MODEL, components, banks });
    expect(places).toEqual(components.map(({ name }) => (name.startsWith("dn") ? HOST : 0)));
    expect(homes).toEqual(banks.map(({ layer }) => (layer === 2 ? [] : [0])));
  });

  test("takes a dense model", () => {
    expect(placesIn(choose([["fast", 1]], {}, { ...MODEL, banks: [] }))).toEqual([0]);
  });
});

describe("two cards", () => {
  const UNEQUAL = [
    ["older", 0.2],
    ["fast", 0.4],
  ];

  test("share each layer's experts with --home expert", () => {
    expect(choose(UNEQUAL, { home: "expert" }).homes).toEqual(Array(8).fill([1, 0]));
  });

  test("have a range of layers each with --home layer, and its trunk", () => {
    const { homes, places } = choose(UNEQUAL, { home: "layer" });
    expect(homes.join("")).toMatch(/^1{5,}0+$/);
    expect(MODEL.banks.map(({ router }) => [places[router]])).toEqual(homes);
  });

  test("of which one is slower than the CPU leave it no trunk, even when the other is full", () => {
    for (const home of ["auto", "expert", "layer"]) {
      const candidates = rank(
        [
          ["slower than the CPU", 1],
          ["fast", 0.04],
        ],
        { home },
      );
      for (const { layout } of candidates) expect(layout.places).not.toContain(0);
    }
  });

  const trace = { expertsPerLayer: 128, tokens: topics(8, 128, 8)()(120) };
  test.each(PAIRS.map((pair) => [pair.flat().join(" "), pair]))(
    "are used within five percent of the best layout: %s",
    (_, pair) => {
      const { autoSeconds, bestSeconds } = judgeAuto(trace, pair, 2);
      expect(autoSeconds / bestSeconds).toBeLessThan(1.05);
    },
  );
});

test("no layout exceeds a card's budget, or what RAM can spare for unified memory", () => {
  const megabytes = (most) => fc.nat(most * 10).map((tenths) => tenths * 1e5);
  const card = fc.record({
    budgetBytes: fc.oneof(megabytes(100), megabytes(600)),
    scratchBytes: megabytes(30),
    unified: fc.boolean(),
    bytesPerSecond: fc.constantFrom(20e9, 200e9, 900e9),
    callSeconds: fc.constant(3e-6),
    waitSeconds: fc.constant(2e-5),
  });
  const wishes = fc.record({
    place: fc
      .constantFrom("auto", "all", "off", "lmhead=0,dnproj=all,experts=all", "attnproj=0,shexp=0,experts=0:2")
      .map(parsePlacing),
    home: fc.constantFrom("auto", "expert", "layer"),
    insisted: fc.boolean(),
  });
  const model = fc.tuple(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 2, max: 33 }), megabytes(3));
  const cards = fc.array(card, { minLength: 1, maxLength: 3 });
  const property = fc.property(
    model,
    cards,
    megabytes(900),
    wishes,
    ([layers, experts, commonBytes], cards, spareBytes, wishes) => {
      const plain = qwenLike(layers, experts, 2);
      const workload = { ...plain, banks: plain.banks.map((bank) => ({ ...bank, commonBytes })) };
      const hardware = { host: { bytesPerSecond: 50e9, diskBytesPerSecond: 2e9, spareBytes }, cards };
      const automatic = typeof wishes.place === "string";
      let candidates = [];
      try {
        candidates = rankLayouts(workload, hardware, wishes);
        expect(candidates.length).toBeGreaterThan(0);
      } catch (error) {
        if (automatic || !(error instanceof TierwiseError)) throw error;
      }
      for (const { layout, seconds } of candidates) {
        const held = cards.map((_, index) => heldBytes(workload, hardware, layout, index));
        expect(
          held.every((bytes, i) => bytes <= layout.usedBytes[i] && layout.usedBytes[i] <= cards[i].budgetBytes),
        ).toBe(true);
        expect(seconds > 0 && seconds < 1).toBe(true);
        const moved = sum(
          workload.components.map((part, i) => (cards[layout.places[i]]?.unified ? part.weightBytes : 0)),
        );
        if (automatic) expect(sum(held.filter((_, i) => cards[i].unified)) - moved).toBeLessThanOrEqual(spareBytes);
      }
    },
  );
  fc.assert(property, { numRuns: 200 });
});

/** What the tier would allocate on a card, counted afresh. */
function heldBytes({ components, banks, expertsPerLayer }, { cards }, { places, homes, pools }, card) {
  const own = pools.filter((pool) => pool.card === card);
  const atHome = (bank) =>
    [...Array(expertsPerLayer).keys()].filter((expert) => homeOf(homes[bank], expert) === card).length;
  const competing = ({ slotBytes }) => sum(banks.map((bank, i) => (bank.slotBytes === slotBytes ? atHome(i) : 0)));
  const bytes = sum([
    ...components.map((part, i) => (places[i] === card ? part.weightBytes + part.stateBytes : 0)),
    ...own.map(({ slots, slotBytes }) => slots * slotBytes),
    ...banks.map((bank, i) =>
      atHome(i) > 0 && own.some((pool) => pool.slotBytes === bank.slotBytes) ? bank.commonBytes : 0,
    ),
    Math.max(0, ...own.map((pool) => (pool.slots < competing(pool) ? pool.slotBytes : 0))),
  ]);
  return bytes === 0 ? 0 : bytes + cards[card].scratchBytes;
}

test("the slowest worker's mean time is that over all the ways in which experts can fall", () => {
  const workers = [
    { chance: 0.5, busySeconds: 2, startSeconds: 3, expertSeconds: 1 },
    { chance: 0.3, busySeconds: 0, startSeconds: 5, expertSeconds: 0.5 },
    { chance: 0.2, busySeconds: 1, startSeconds: 0, expertSeconds: 4 },
  ];
  const mean = (counts) =>
    sum(counts) === 5
      ? Math.max(
          ...workers.map(
            (each, i) => each.busySeconds + (counts[i] && each.startSeconds + counts[i] * each.expertSeconds),
          ),
        )
      : sum(workers.map(({ chance }, i) => chance * mean(counts.with(i, counts[i] + 1))));
  expect(slowestSeconds(workers, 5)).toBeCloseTo(mean([0, 0, 0]), 9);
});
