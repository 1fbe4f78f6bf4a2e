import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { demandOf } from "../../scripts/cards/replay.js";
import { equalBanks, Heat } from "../../src/policy/heat.js";
import { Residency } from "../../src/policy/residency.js";
import { ExpertDirectory } from "../../src/store/experts/directory.js";
import { topics } from "./topics.js";

/** Banks of equal experts, with so many slots on each card. */
function residencyOf(banks, expertsPerLayer, slots, { heat: saved, replans } = {}) {
  const pools = slots.map((count, card) => ({ card, slotBytes: 1, slots: count }));
  const layout = { homes: Array(banks).fill([...slots.keys()]), pools };
  const heat = new Heat(equalBanks(banks, expertsPerLayer));
  if (saved) heat.restore(Float32Array.from(saved));
  const { cardPools, cardSlots } = new ExpertDirectory(heat.ids);
  const residency = new Residency(Array(banks).fill({ slotBytes: 1 }), layout, heat, { cardPools, cardSlots }, replans);
  /** Each swap comes with the experts that its layer was using, where `withUse` is set. */
  const pass = (tokens, kind = "prefill", withUse = false) => {
    heat.beginPass({ decode: 0, prefill: 0, [kind]: tokens.length, endsPrompt: false });
    const swaps = tokens[0].flatMap((_, bank) => {
      const demand = demandOf(tokens, bank, expertsPerLayer);
      const used = demand.experts.map((expert) => bank * expertsPerLayer + expert);
      heat.observe(bank, demand);
      return residency.promote(bank, demand).map((swap) => (withUse ? { ...swap, used } : swap));
    });
    residency.endPass();
    return swaps;
  };
  const isResident = (id) => cardSlots[id] >= 0;
  return {
    residency,
    cardSlots,
    pass,
    decode: (tokens) => tokens.flatMap((token) => pass([token], "decode")),
    residents: () => [...cardSlots.keys()].filter(isResident),
    coverage(tokens) {
      const ids = tokens.flatMap((token) =>
        token.flatMap((chosen, bank) => chosen.map((e) => bank * expertsPerLayer + e)),
      );
      return ids.filter(isResident).length / ids.length;
    },
  };
}

/** Tokens of one layer that all choose these. */
const choosing = (count, ...experts) => Array(count).fill([experts]);

describe("at the start", () => {
  test("saved heat fills the slots", () => {
    expect(residencyOf(2, 3, [3], { heat: [0, 0.1, 0, 0.5, 0.01, 0.3] }).residents()).toEqual([1, 3, 5]);
  });

  test("every layer has its share without heat", () => {
    expect(residencyOf(3, 4, [6]).residents()).toEqual([0, 1, 4, 5, 8, 9]);
  });
});

describe("while decoding", () => {
  test("a miss needs a quarter more heat than the coldest resident, and 4", () => {
    const { decode } = residencyOf(1, 3, [2]);
    decode([...choosing(20, 0, 1), ...choosing(50, 0)]);
    expect(decode(choosing(29, 2))).toEqual([]);
    expect(decode(choosing(1, 2))).toEqual([{ promoted: 2, evicted: 1 }]);
  });

  test("old uses count for half after a thousand tokens", () => {
    const { decode } = residencyOf(1, 3, [2]);
    decode([...choosing(1536, 0), ...choosing(80, 0, 1), ...choosing(1000, 0)]);
    expect(decode(choosing(52, 2))).toEqual([]);
    expect(decode(choosing(3, 2))).toHaveLength(1);
  });

  test("two equal experts do not trade places", () => {
    const { decode } = residencyOf(1, 2, [1]);
    expect(decode(Array.from({ length: 3000 }, (_, t) => [[(t >> 2) % 2]]))).toEqual([]);
  });

  test("a vacated slot goes to the next miss", () => {
    const { residency, decode } = residencyOf(1, 4, [2]);
    decode(choosing(50, 0, 1));
    residency.vacate(1);
    residency.vacate(1);
    expect(decode(choosing(1, 3))).toEqual([{ promoted: 3, evicted: -1 }]);
  });
});

describe("a prompt", () => {
  test("trades the residents that it never used for its favourites, however hot they were", () => {
    const { pass, residents } = residencyOf(1, 6, [3], { heat: [0.9, 0.8, 0.7, 0, 0, 0] });
    pass([...choosing(20, 1, 4), ...choosing(5, 5), ...choosing(3, 3)]);
    expect(residents()).toEqual([1, 4, 5]);
  });

  test("trades those that it uses too, for ones that it uses over twice as much in all its passes", () => {
    const { pass } = residencyOf(1, 3, [2]);
    expect(pass([...choosing(30, 0), ...choosing(10, 1), ...choosing(21, 2)])).toEqual([]);
    expect(pass([...choosing(30, 0), ...choosing(1, 2)])).toEqual([{ promoted: 2, evicted: 1 }]);
  });

  test("swaps at most 24 experts of a layer in a pass", () => {
    const { pass } = residencyOf(1, 100, [50]);
    const prompt = choosing(20, ...Array.from({ length: 40 }, (_, i) => 50 + i));
    expect([pass(prompt).length, pass(prompt).length, pass(prompt).length]).toEqual([24, 16, 0]);
  });

  test("swaps nothing without replanning", () => {
    expect(residencyOf(1, 4, [2], { replans: false }).pass(choosing(40, 2, 3))).toEqual([]);
  });
});

describe("after a change of topic", () => {
  const [LAYERS, EXPERTS, SLOTS] = [3, 64, 48];

  /** Residents that have long served one topic; a second topic; and how well a fresh start would come to serve that. */
  function change() {
    const nextTopic = topics(LAYERS, EXPERTS, 4);
    const [first, second] = [nextTopic(), nextTopic()];
    const [cards, fresh] = [residencyOf(LAYERS, EXPERTS, [SLOTS]), residencyOf(LAYERS, EXPERTS, [SLOTS])];
    cards.decode(first(3000));
    fresh.decode(second(2000));
    const sample = second(500);
    const reached = () => cards.coverage(sample) / fresh.coverage(sample);
    expect(reached()).toBeLessThan(0.55);
    return { cards, second, reached };
  }

  test("the residents follow an answer", () => {
    const { cards, second, reached } = change();
    cards.decode(second(1000));
    expect(reached()).toBeGreaterThan(0.75);
    cards.decode(second(2000));
    expect(reached()).toBeGreaterThan(0.95);
  });

  test("they follow a prompt at once, and stay", () => {
    const { cards, second, reached } = change();
    cards.pass(second(200));
    expect(reached()).toBeGreaterThan(0.8);
    cards.decode(second(200));
    expect(reached()).toBeGreaterThan(0.8);
  });
});

test("a slot holds one expert, on its home card, and a decoded token evicts none that it uses", () => {
  const token = fc.array(fc.uniqueArray(fc.nat(7), { minLength: 2, maxLength: 2 }), { minLength: 2, maxLength: 2 });
  const pass = fc.tuple(
    fc.array(token, { minLength: 1, maxLength: 3 }),
    fc.constantFrom(1, 5, 20),
    fc.constantFrom("prefill", "decode"),
  );
  const property = fc.property(
    fc.tuple(fc.nat(8), fc.nat(8)),
    fc.array(pass, { maxLength: 40, size: "max" }),
    (slots, passes) => {
      const { cardSlots, residents, pass } = residencyOf(2, 8, slots);
      for (const [some, times, kind] of passes) {
        for (const { promoted, evicted, used } of pass(Array(times).fill(some).flat(), kind, true)) {
          expect(used.includes(promoted) && (kind === "prefill" || !used.includes(evicted))).toBe(true);
        }
      }
      const taken = residents().map((id) => `${id % 2} ${cardSlots[id]}`);
      expect(taken.sort()).toEqual(
        slots.flatMap((count, card) => Array.from({ length: count }, (_, i) => `${card} ${i}`)),
      );
    },
  );
  fc.assert(property);
});
