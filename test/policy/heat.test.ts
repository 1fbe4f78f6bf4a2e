import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Noise } from "../../bench/noise.js";
import { hitPercent, POLICIES } from "../../scripts/cache-simulation.js";
import { expectedHitRate, Heat } from "../../src/policy/heat.js";

/** One pass in which each of `rowsById`'s experts serves that many rows. */
function pass(heat, passRows, rowsById) {
  for (const [id, rows] of Object.entries(rowsById)) heat.use(Number(id), rows, passRows);
  heat.advance(passRows);
}

function decode(heat, tokens, ...ids) {
  for (let token = 0; token < tokens; token++) pass(heat, 1, Object.fromEntries(ids.map((id) => [id, 1])));
}

const evicted = (heat, ...ids) => ids[heat.coldest(Int32Array.from(ids))];

describe("eviction", () => {
  test("chooses an unpinned entry whenever there is one", () => {
    const id = fc.nat(11);
    const passes = fc.array(fc.tuple(fc.integer({ min: 1, max: 5000 }), fc.uniqueArray(id)));
    const property = fc.property(passes, fc.array(fc.oneof(id, fc.constant(-1))), (history, residents) => {
      const heat = new Heat(3, 4);
      for (const [rows, ids] of history) pass(heat, rows, Object.fromEntries(ids.map((id) => [id, 1 + (id % rows)])));
      const index = heat.coldest(Int32Array.from(residents));
      if (residents.every((id) => id < 0)) expect(index).toBe(-1);
      else expect(residents[index]).toBeGreaterThanOrEqual(0);
    });
    fc.assert(property, { seed: 1 });
  });

  test("takes the unused before the rare, and the rare before the frequent", () => {
    const heat = new Heat(1, 4);
    decode(heat, 2, 0, 1);
    decode(heat, 8, 0);
    expect(evicted(heat, 0, 1, 2)).toBe(2);
    expect(evicted(heat, 0, 1)).toBe(1);
  });

  test("follows a change of subject", () => {
    const heat = new Heat(1, 2);
    decode(heat, 2000, 0);
    decode(heat, 20, 1);
    expect(evicted(heat, 1, 0)).toBe(0);
  });

  test("spares the layers that this token has yet to run", () => {
    const heat = new Heat(3, 2);
    decode(heat, 10, 0, 2, 4);
    heat.use(0, 1, 1);
    expect(evicted(heat, 2, 0, 4)).toBe(0);
    expect(evicted(heat, 2, 4)).toBe(4);
  });
});

describe("a prompt", () => {
  test("does not flush the hot set, however many chunks it has", () => {
    const heat = new Heat(1, 4);
    decode(heat, 200, 0);
    for (let chunk = 0; chunk < 32; chunk++) pass(heat, 1024, { 0: 8, 1: 256, 2: 128, 3: 64 });
    expect(evicted(heat, 0, 1)).toBe(1);
  });

  test("decides among the experts that have no history", () => {
    const heat = new Heat(1, 4);
    decode(heat, 200, 0);
    pass(heat, 1024, { 1: 5, 2: 400, 3: 60 });
    expect([...heat.hottestFirst()]).toEqual([0, 2, 3, 1]);
    expect(evicted(heat, 2, 3)).toBe(3);
  });
});

describe("saved heat", () => {
  test("is the long-run frequency, whatever came last", () => {
    const heat = new Heat(1, 3);
    decode(heat, 750, 0);
    decode(heat, 250, 1);
    expect([...heat.save()]).toEqual([expect.closeTo(0.75, 3), expect.closeTo(0.25, 3), 0]);
  });

  test("orders warming and eviction in the next run, and outlasts a short one", () => {
    const heat = new Heat(2, 2);
    heat.restore(Float32Array.of(0.1, 0.9, 0, 0.5));
    expect([...heat.hottestFirst()]).toEqual([1, 3, 0]);
    expect(evicted(heat, 1, 0, 3)).toBe(0);
    decode(heat, 50, 0, 2);
    expect(evicted(heat, 0, 1)).toBe(1);
    expect(heat.hottestFirst()[0]).toBe(1);
  });

  test("of another shape is refused", () => {
    expect(() => new Heat(2, 2).restore(new Float32Array(3))).toThrow(RangeError);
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
    expect([-1, 0, 1, 2].map(expectedHitRate)).toEqual([0, 0, 1, 1]);
    for (let share = 0.05; share < 1; share += 0.05) {
      expect(expectedHitRate(share)).toBeGreaterThan(Math.max(share, expectedHitRate(share - 0.05)));
    }
  });
});
