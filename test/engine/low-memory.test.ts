import { expect, onTestFinished, test, vi } from "vitest";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { logitsOf, sameBits, withRuntime } from "../support/runtime.js";

const machine = vi.hoisted(() => ({ totalBytes: 2 ** 33, availableBytes: 2 ** 32 }));
vi.mock("../../src/platform/memory.js", () => ({ memoryLimits: () => ({ ...machine }) }));
// The cache gives memory back in slabs of 256 MiB. Slots this wide, and hardly touched, make a tiny model fill several.
vi.mock("../../src/store/experts/slot-pool.js", async (original) => {
  const { SlotPool } = await original();
  class WideSlots extends SlotPool {
    constructor(allocator, _, slots) {
      super(allocator, 16 << 20, slots);
    }
  }
  return { SlotPool: WideSlots };
});

test("when another program takes the memory mid-run, the cache shrinks for good and the answer stays", async () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const notices = [];
  const use = async (runtime) => {
    const laterWith = async (availableBytes) => {
      machine.availableBytes = availableBytes;
      vi.advanceTimersByTime(5000);
      const before = runtime.counters().expertMisses;
      const logits = await logitsOf(runtime, noiseTokens(5), 1);
      return { logits, misses: runtime.counters().expertMisses - before };
    };
    const first = await laterWith(2 ** 32);
    const warm = await laterWith(2 ** 28);
    expect(notices).toEqual([]);

    const short = await laterWith(2 ** 26);
    await laterWith(2 ** 32);
    const afterwards = await laterWith(2 ** 32);
    expect(notices).toEqual([expect.stringMatching(/short of memory, so the expert cache gave up/)]);
    expect(afterwards.misses).toBeGreaterThan(warm.misses);
    for (const { logits } of [short, afterwards]) expect(sameBits(logits, first.logits)).toBe(true);
  };
  const options = { threads: 1, expertCacheBytes: 2e6, directIo: "off" };
  await withRuntime(writeNoiseModel(), options, use, { notice: (message) => notices.push(message) });
});
