import { describe, expect, test } from "vitest";
import { NOISE_SHAPE, noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, logitsOf, sameBits, withRuntime } from "../support/runtime.js";

const path = writeNoiseModel();
const tokens = noiseTokens(300);

/** The median over positions, because a near tie in a router can send a token to another expert at any precision. */
function typicalError(actual, expected) {
  const at = (logits, t) => logits.subarray(t * NOISE_SHAPE.vocabulary, (t + 1) * NOISE_SHAPE.vocabulary);
  const errors = tokens.map((_, t) => relativeError(at(actual, t), at(expected, t)));
  return errors.sort((a, b) => a - b)[errors.length / 2];
}

describe.each(BACKEND_NAMES.filter((name) => name !== "baseline"))("a quantised model on %s", (backend) => {
  const run = (options, use = (runtime) => logitsOf(runtime, tokens)) =>
    withRuntime(path, { backend, context: 300, chunk: 300, threads: 1, ...options }, use);

  test("is close to exact with high, and far closer than with fast", async () => {
    const exact = await run({ precision: "exact" });
    const high = typicalError(await run({ precision: "high" }), exact);
    const fast = typicalError(await run({ precision: "fast" }), exact);
    expect(high).toBeLessThan(2e-3);
    expect(fast).toBeLessThan(0.1);
    expect(fast / high).toBeGreaterThan(20);
  });

  test.each(["high", "fast"])("gives the same bits with %s while its cache evicts", async (precision) => {
    const expected = await run({ precision });
    for (const [expertCacheBytes, threads] of [
      [0, 2],
      [2e6, 3],
    ]) {
      await run({ precision, expertCacheBytes, threads }, async (runtime) => {
        const state = runtime.createSequence();
        const prompt = await logitsOf(runtime, tokens.slice(0, 280), 270, state);
        const answer = await logitsOf(runtime, tokens.slice(280), 1, state);
        expect(sameBits(Float32Array.from([...prompt, ...answer]), expected)).toBe(true);
        expect(runtime.counters().expertMisses).toBeGreaterThan(NOISE_SHAPE.layers * NOISE_SHAPE.experts);
      });
    }
  });
});

test("a quantised model gives the baseline's logits", async () => {
  const run = (backend) => withRuntime(path, { backend, precision: "exact" }, (r) => logitsOf(r, tokens.slice(0, 12)));
  const expected = await run("baseline");
  for (const backend of BACKEND_NAMES) expect(relativeError(await run(backend), expected), backend).toBeLessThan(1e-5);
});
