import { describe, expect, it } from "vitest";
import { Generation } from "../../src/engine/scheduler/generation.js";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { BACKEND_NAMES, withRuntime } from "../support/runtime.js";

// No multiple of a panel's rows.
const VOCABULARY = 9001;
const NATIVE = BACKEND_NAMES.filter((name) => name !== "baseline");
const NEUTRAL = { topP: 1, minP: 0, repetitionPenalty: 1, presencePenalty: 0, frequencyPenalty: 0 };

const path = writeNoiseModel({ vocabulary: VOCABULARY, hidden: 576, layers: 1, experts: 4 });

const withModel = (options, use) =>
  withRuntime(path, options, (runtime) => {
    runtime.finishLoading();
    return use(runtime);
  });

/** Each position's k largest logits with their tokens, among those that a hint leaves. */
async function topRows(runtime, tokens, step, topK, isAllowed = () => true) {
  const [state, rows] = [runtime.createSequence(), []];
  const onLogits = (logits, _, candidates = logits.keys()) => {
    const pairs = [...candidates].filter(isAllowed).map((token) => [token, logits[token]]);
    rows.push(pairs.sort((a, b) => b[1] - a[1] || a[0] - b[0]).slice(0, topK.k));
  };
  for (let at = 0; at < tokens.length; at += step) {
    const kind = step === 1 ? "decode" : "prefill";
    await runtime.forward([{ kind, tokens: tokens.slice(at, at + step), state, logitsWanted: "all", topK, onLogits }]);
  }
  return rows;
}

async function answer(runtime, request) {
  const prompt = { tokens: noiseTokens(5), boundaries: [] };
  const caller = { cancelled: () => false, emit() {} };
  const generation = new Generation({ prompt, endTokens: [], maxTokens: 24, ...request }, 128, caller);
  const state = runtime.createSequence();
  const onLogits = (logits, _, candidates) => generation.receive(logits, candidates);
  while (!generation.ended) {
    const tokens = generation.tokens.slice(state.position);
    await runtime.forward([{ kind: "prefill", tokens, state, logitsWanted: "last", topK: generation.topK, onLogits }]);
  }
  state.free();
  return generation.tokens;
}

describe("the screened head", () => {
  it.each(NATIVE.flatMap((backend) => ["high", "fast"].map((precision) => [backend, precision])))(
    "gives the full head's top 40, bit for bit, on %s at %s",
    async (backend, precision) => {
      const tokens = noiseTokens(22);
      const options = { backend, precision };
      const full = await withModel({ ...options, head: "full" }, (runtime) => topRows(runtime, tokens, 22, { k: 40 }));
      for (const step of [1, 11]) {
        await withModel(options, async (runtime) => {
          expect(await topRows(runtime, tokens, step, { k: 40 })).toEqual(full);
          const { screenedTokens, exactRows } = runtime.counters();
          expect(screenedTokens).toBe(tokens.length);
          expect(exactRows / screenedTokens).toBeLessThan(VOCABULARY / 2);
        });
      }
    },
  );

  it.each([3, 50, 3000])("finds the top k where a mask leaves one token in %i", async (spacing) => {
    const isAllowed = (token) => token % spacing === 1;
    const hint = (hints) => hints.set(hints.map((_, token) => (isAllowed(token) ? 0 : -Infinity)));
    const run = (head) =>
      withModel({ head }, (runtime) => topRows(runtime, noiseTokens(6), 1, { k: 20, hint }, isAllowed));
    expect(await run("auto")).toEqual(await run("full"));
  });

  it.each([
    { temperature: 0, topK: 0 },
    { temperature: 3, topK: 40, topP: 0.9 },
    { temperature: 0, topK: 0, repetitionPenalty: 3, presencePenalty: 2 },
    { temperature: 1, topK: 5, presencePenalty: -2, frequencyPenalty: -0.5 },
  ])("changes no token of an answer with %o", async (settings) => {
    const request = { sampling: { ...NEUTRAL, ...settings, seed: 3 } };
    const full = await withModel({ head: "full" }, (runtime) => answer(runtime, request));
    await withModel({}, async (runtime) => {
      expect(await answer(runtime, request)).toEqual(full);
      expect(runtime.counters().screenedTokens).toBe(24);
    });
  });

  const everyOther = (step, value) => new Map(Array.from({ length: 300 }, (_, i) => [i * step, value(i)]));
  it.each([
    ["biases either way", { biases: everyOther(29, (i) => (i % 2 ? 1 : -1) * (0.5 + (i % 7))) }, {}],
    ["biases beside penalties", { biases: everyOther(30, (i) => (i % 9) - 2) }, { presencePenalty: 1 }],
    ["biases against penalties", { biases: everyOther(30, () => -0.1) }, { frequencyPenalty: -1 }],
    ["a few allowed tokens", { allowedTokens: Int32Array.of(3, 4000, 9000), barredUntil: new Map([[3, 9]]) }, {}],
  ])("changes no token of an answer with %s", async (_, steering, penalties) => {
    const requests = [0, 1].map((temperature) => ({
      sampling: { ...NEUTRAL, ...penalties, temperature, topK: 10, seed: 3 },
      steering,
    }));
    const answers = async (runtime) => [await answer(runtime, requests[0]), await answer(runtime, requests[1])];
    const full = await withModel({ head: "full" }, answers);
    await withModel({}, async (runtime) => {
      expect(await answers(runtime)).toEqual(full);
      expect(runtime.counters().screenedTokens).toBe(48);
    });
  });

  it("is not used for logprobs, for sampling without top-k, or at exact precision", async () => {
    const sampling = { ...NEUTRAL, temperature: 1, topK: 40, seed: 1 };
    for (const [options, request] of [
      [{}, { sampling, logprobs: 2 }],
      [{}, { sampling: { ...sampling, topK: 0 } }],
      [{ precision: "exact" }, { sampling }],
    ]) {
      await withModel(options, async (runtime) => {
        await answer(runtime, { ...request, maxTokens: 2 });
        expect(runtime.counters()).toMatchObject({ screenedTokens: 0, fallbackTokens: 0 });
      });
    }
  });

  it("has its memory in the plan", async () => {
    const trunkBytes = (head) => withModel({ head }, ({ plan }) => plan.trunkBytes);
    // Two stages of 192 bytes a row.
    expect((await trunkBytes("auto")) - (await trunkBytes("full"))).toBeGreaterThan(384 * VOCABULARY);
  });
});
