import { expect, test } from "vitest";
import { benchmark } from "../../src/engine/measure/benchmark.js";
import { countingRuntime } from "./counting-runtime.js";

const CALLER = { cancelled: () => false, emit() {} };

async function passesOf(settings, request) {
  const runtime = countingRuntime(settings);
  const states = Array.from({ length: runtime.plan.sequences }, runtime.createSequence);
  await benchmark(runtime, states, { prompt: 6, generate: 2, depth: 0, seed: 1, ...request }, CALLER);
  expect(runtime.live.size).toBe(0);
  return runtime.passes;
}

const shapeOf = (passes) => passes.map((pass) => pass.map(({ from, tokens }) => `${from}+${tokens.length}`)).join(" ");

test.each([
  [{}, {}, "0+1 0+6 0+1 1+1"],
  [{}, { prompt: 0 }, "0+1 0+1 1+1"],
  [{}, { generate: 0 }, "0+1 0+6"],
  [{}, { depth: 9 }, "0+1 0+9 9+6 9+1 10+1"],
  [{ recurrent: false }, { depth: 9 }, "0+1 0+9 9+6 9+1 10+1"],
  [{ sequences: 2 }, { depth: 3, prompt: 0 }, "0+1 0+3 3+1 4+1 0+3 0+3 3+1,3+1 4+1,4+1"],
  [{ snapshots: 0 }, { depth: 9 }, "0+1 0+9 9+6 0+9 9+1 10+1"],
])("each phase starts at the depth, after one untimed token: %o %o", async (settings, request, expected) => {
  expect(shapeOf(await passesOf(settings, request))).toBe(expected);
});

test("decoding feeds seeded random tokens, not the model's choice", async () => {
  const passes = await passesOf({}, { prompt: 0, generate: 30 });
  expect(new Set(passes.map(([{ tokens }]) => tokens[0])).size).toBeGreaterThan(25);
  expect(await passesOf({}, { prompt: 0, generate: 30 })).toEqual(passes);
});
