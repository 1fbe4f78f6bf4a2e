import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Noise } from "../../bench/noise.js";
import { hitPercent, POLICIES } from "../../scripts/cache-simulation.js";
import { Eviction } from "../../src/policy/eviction.js";
import { equalBanks, expectedHitRate, Heat } from "../../src/policy/heat.js";

const heatOf = (banks, experts) => new Heat(equalBanks(banks, experts));
const decoding = (decode) => ({ decode, prefill: 0, endsPrompt: false });
const prefilling = (prefill, endsPrompt = false) => ({ decode: 0, prefill, endsPrompt });

/** One pass in which each of `rowsById`'s experts serves that many rows. It ends after `banks`. */
function pass(heat, passRows, rowsById, banks = heat.ids.length) {
  heat.beginPass(passRows);
  for (const [bank, { firstId, experts }] of heat.ids.slice(0, banks).entries()) {
    const rows = Int32Array.from({ length: experts }, (_, expert) => rowsById[firstId + expert] ?? 0);
    const chosen = [...rows.keys()].filter((expert) => rows[expert] > 0);
    heat.observe(bank, { experts: chosen, rows, tokens: passRows.decode + passRows.prefill });
  }
}

function decode(heat, tokens, ...ids) {
  for (let token = 0; token < tokens; token++) pass(heat, decoding(1), Object.fromEntries(ids.map((id) => [id, 1])));
}

function evicted(heat, ...ids) {
  const eviction = new Eviction(heat);
  for (const id of ids) eviction.setEvictable(id, true);
  return eviction.coldest([...heat.ids.keys()]);
}

describe("eviction", () => {
  test("always chooses the evictable expert that is due last, however heat and holds change", () => {
    const id = fc.nat(11);
    const rows = fc.oneof(
      fc.integer({ min: 1, max: 40 }).map(decoding),
      fc.integer({ min: 1, max: 5000 }).map(prefilling),
    );
    const steps = fc.array(fc.oneof(fc.tuple(rows, fc.uniqueArray(id)), fc.tuple(id, fc.boolean())), {
      size: "medium",
    });
    const property = fc.property(steps, (history) => {
      const heat = heatOf(3, 4);
      const [eviction, evictable] = [new Eviction(heat), new Set()];
      const due = (id) => heat.banks[id >> 2].due(id % 4);
      for (const [first, second] of history) {
        if (Array.isArray(second)) {
          pass(heat, first, Object.fromEntries(second.map((id) => [id, 1 + (id % (first.decode + first.prefill))])));
        } else {
          eviction.setEvictable(first, second);
          evictable[second ? "add" : "delete"](first);
        }
        const coldest = eviction.coldest([0, 1, 2]);
        if (evictable.size === 0) expect(coldest).toBe(-1);
        else expect([evictable.has(coldest), due(coldest)]).toEqual([true, Math.max(...[...evictable].map(due))]);
      }
    });
    fc.assert(property, { seed: 1 });
  });

  test("works for banks of different sizes", () => {
    const heat = new Heat([
      { firstId: 0, experts: 2 },
      { firstId: 2, experts: 5 },
    ]);
    decode(heat, 5, 1, 6);
    expect([evicted(heat, 1, 5, 6), evicted(heat, 0, 1, 6)]).toEqual([5, 0]);
  });

  test("takes the unused before the rare, and the rare before the frequent", () => {
    const heat = heatOf(1, 4);
    decode(heat, 2, 0, 1);
    decode(heat, 8, 0);
    expect(evicted(heat, 0, 1, 2)).toBe(2);
    expect(evicted(heat, 0, 1)).toBe(1);
  });

  test("follows a change of subject", () => {
    const heat = heatOf(1, 2);
    decode(heat, 2000, 0);
    decode(heat, 20, 1);
    expect(evicted(heat, 1, 0)).toBe(0);
  });

  test.each([1, 16, 17, 32, 33, 200])("follows one as quickly when %d sequences decode together", (rows) => {
    const heat = heatOf(1, 2);
    for (let i = 0; i < 2000; i++) pass(heat, decoding(rows), { 0: rows });
    for (let i = 0; i < Math.ceil(140 / rows); i++) pass(heat, decoding(rows), { 1: rows });
    expect(evicted(heat, 1, 0)).toBe(0);
  });

  test("spares the layers that this token has yet to run", () => {
    const heat = heatOf(3, 2);
    decode(heat, 10, 0, 2, 4);
    pass(heat, decoding(1), { 0: 1 }, 1);
    expect(evicted(heat, 2, 0, 4)).toBe(0);
    expect(evicted(heat, 2, 4)).toBe(4);
  });
});

describe("a prompt", () => {
  test("does not flush the hot set, however many chunks it has", () => {
    const heat = heatOf(1, 4);
    decode(heat, 200, 0);
    for (let chunk = 0; chunk < 32; chunk++) pass(heat, prefilling(1024), { 0: 8, 1: 256, 2: 128, 3: 64 });
    expect(evicted(heat, 0, 1)).toBe(1);
  });

  test("counts in full again after the one before it has ended", () => {
    const heat = heatOf(1, 2);
    for (let prompt = 0; prompt < 500; prompt++) pass(heat, prefilling(100, true), { 0: 100 });
    for (let prompt = 0; prompt < 6; prompt++) pass(heat, prefilling(100, true), { 1: 100 });
    expect(evicted(heat, 0, 1)).toBe(0);
  });

  test("decides among the experts that have no history", () => {
    const heat = heatOf(1, 4);
    decode(heat, 200, 0);
    pass(heat, prefilling(1024), { 1: 5, 2: 400, 3: 60 });
    expect([...heat.hottestFirst()]).toEqual([0, 2, 3, 1]);
    expect(evicted(heat, 2, 3)).toBe(3);
  });
});

describe("saved heat", () => {
  test("is the long-run frequency, whatever came last", () => {
    const heat = heatOf(1, 3);
    decode(heat, 750, 0);
    decode(heat, 250, 1);
    expect([...heat.save()]).toEqual([expect.closeTo(0.75, 3), expect.closeTo(0.25, 3), 0]);
  });

  test("orders warming and eviction in the next run, and outlasts a short one", () => {
    const heat = heatOf(2, 2);
    heat.restore(Float32Array.of(0.1, 0.9, 0, 0.5));
    expect([...heat.hottestFirst()]).toEqual([1, 3, 0]);
    expect(evicted(heat, 1, 0, 3)).toBe(0);
    decode(heat, 50, 0, 2);
    expect(evicted(heat, 0, 1)).toBe(1);
    expect(heat.hottestFirst()[0]).toBe(1);
  });

  test("of another shape is refused", () => {
    expect(() => heatOf(2, 2).restore(new Float32Array(3))).toThrow(RangeError);
  });
});

describe("hit rate", () => {
  /** Routing as in the benchmark's noise model. Each score keeps `memory` of the token before. */
  function skewedTrace(memory) {
    const noise = new Noise();
    const routers = Array.from({ length: 6 }, () =>
      Array.from({ length: 128 }, (_, id) => ({ id, pull: Math.exp(0.45 * noise.normal()), score: 0 })),
    );
    function route(experts) {
      for (const expert of experts) expert.score = memory * expert.score + expert.pull * noise.normal();
      const ranked = experts.toSorted((a, b) => b.score - a.score);
      return ranked.slice(0, 4).map((expert) => expert.id);
    }
    return { expertsPerLayer: 128, tokens: Array.from({ length: 400 }, () => routers.map(route)) };
  }

  describe.each([
    ["independent tokens", skewedTrace(0)],
    ["tokens that resemble the last", skewedTrace(0.7)],
  ])("on %s", (_, trace) => {
    test.each([0.03, 0.1, 0.25, 0.5])("is within a point of the best simple policy, with %d cached", (share) => {
      const { heat, ...simple } = POLICIES;
      const best = Math.max(...Object.values(simple).map((policy) => hitPercent(trace, share, policy)));
      expect(hitPercent(trace, share, heat)).toBeGreaterThan(best - 1);
    });
  });

  test("is expected to rise from none to all", () => {
    expect([-1, 0, 1, 2].map((share) => expectedHitRate(share, 1 / 32))).toEqual([0, 0, 1, 1]);
    for (let share = 0.05; share < 1; share += 0.05) {
      for (const chosen of [1 / 32, 1 / 8]) {
        expect(expectedHitRate(share, chosen)).toBeGreaterThan(Math.max(share, expectedHitRate(share - 0.05, chosen)));
      }
    }
  });
});
