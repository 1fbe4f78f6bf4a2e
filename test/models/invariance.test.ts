import { afterAll, describe, expect, test } from "vitest";
import {
  ALL_MODELS,
  BACKEND_NAMES,
  logitsOf,
  recording,
  reportBackends,
  sameBits,
  withRuntime,
} from "../support/runtime.js";
import { testInvariance } from "./invariance.js";

afterAll(reportBackends);

// invariance.slow.ts has the other backends.
describe(`on the ${BACKEND_NAMES[0]} backend`, () => testInvariance(BACKEND_NAMES[0]));

test.each(ALL_MODELS)("with exact, a chunked prompt of $name is as a token at a time", async ({ path, tokens }) => {
  await withRuntime(path, { precision: "exact", sequences: 2 }, async (runtime) => {
    expect(sameBits(await logitsOf(runtime, tokens, 13), await logitsOf(runtime, tokens, 1))).toBe(true);
  });
});

test.each(ALL_MODELS)("a cancelled pass of $name leaves no trace", async ({ path, tokens }) => {
  await withRuntime(path, { expertCacheBytes: 0, sequences: 2 }, async (runtime) => {
    const expected = await logitsOf(runtime, tokens);
    const state = runtime.createSequence();
    await logitsOf(runtime, tokens.slice(0, 9), 9, state);
    let steps = 0;
    expect(await runtime.forward([recording(state, tokens.toReversed(), [])], () => ++steps > 2)).toBe(false);
    expect(state.position).toBe(state.canTruncate ? 9 : 0);
    const logits = await logitsOf(runtime, tokens.slice(state.position), tokens.length, state);
    expect(sameBits(logits, expected.subarray(-logits.length))).toBe(true);
  });
});
