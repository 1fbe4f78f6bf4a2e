import { describe, expect, it, vi } from "vitest";
import { ReadAheadPolicy } from "../../src/policy/read-ahead.js";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { logitsOf, sameBits, withRuntime } from "../support/runtime.js";

const CONTEXT = 1 << 17;
const path = writeNoiseModel({ context: CONTEXT });
const tokens = noiseTokens(60);
const resident = await withRuntime(path, {}, (runtime) => logitsOf(runtime, tokens, 1));

const inRam = (runtime) => runtime.tiers().homes.filter((tier) => tier === 1).length;

describe("lending idle memory to the expert cache", () => {
  const options = { context: CONTEXT, chunk: 32, sequences: 1 };
  const leastBudget = () => withRuntime(path, options, ({ plan }) => plan.minimumBytes);

  it("caches experts in an empty context's memory, and gives it back as the context fills", async () => {
    await withRuntime(path, { ...options, ramBytes: await leastBudget() }, async (runtime) => {
      expect(runtime.plan.expertCacheBytes).toBe(0);
      const state = runtime.createSequence();
      expect(sameBits(await logitsOf(runtime, tokens, 1, state), resident)).toBe(true);
      expect(inRam(runtime)).toBeGreaterThan(50);
      const [, ram] = runtime.tiers().memory;
      expect(ram.usedBytes).toBeLessThanOrEqual(ram.capacityBytes);

      state.buffersAt(CONTEXT);
      expect(inRam(runtime)).toBeLessThanOrEqual(8);
      state.truncate(0);
      expect(sameBits(await logitsOf(runtime, tokens, 1, state), resident)).toBe(true);
      expect(inRam(runtime)).toBeLessThanOrEqual(8);

      state.free();
      expect(sameBits(await logitsOf(runtime, tokens, 7), resident)).toBe(true);
      expect(inRam(runtime)).toBeGreaterThan(50);
    });
  });

  it("leaves a cache of a given size alone", async () => {
    await withRuntime(path, { ...options, expertCacheBytes: 1 }, async (runtime) => {
      await logitsOf(runtime, tokens, 1);
      expect(inRam(runtime)).toBeLessThanOrEqual(8);
    });
  });
});

describe("reading guessed experts", () => {
  it.each([0, 1, 1 << 20, 3 << 20])(
    "changes no bit with a cache of %i bytes, however many are read",
    async (expertCacheBytes) => {
      const always = vi.spyOn(ReadAheadPolicy.prototype, "beginPass").mockReturnValue(true);
      const all = vi.spyOn(ReadAheadPolicy.prototype, "choose").mockImplementation((guesses) => guesses);
      try {
        await withRuntime(path, { expertCacheBytes }, async (runtime) => {
          for (const step of [1, 5]) expect(sameBits(await logitsOf(runtime, tokens, step), resident)).toBe(true);
          const { usefulGuessBytes, wastedGuessBytes } = runtime.counters();
          expect(wastedGuessBytes).toBeGreaterThan(0);
          // By chance alone, one guess in 16 would be right. This asks for twice that.
          expect(usefulGuessBytes).toBeGreaterThan(wastedGuessBytes / 7);
        });
      } finally {
        always.mockRestore();
        all.mockRestore();
      }
    },
  );
});
