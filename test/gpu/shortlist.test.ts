import { expect, test } from "vitest";
import { SHORTLIST_TOKENS } from "../../src/backends/gpu/card-kernels.js";
import { Sampler } from "../../src/engine/sampling/sampler.js";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { withRuntime } from "../support/runtime.js";
import { hostCard } from "./host-device.js";

const vocabulary = 20_000;
const path = writeNoiseModel({ vocabulary, layers: 1, experts: 4 });
const PLAIN = {
  temperature: 1,
  topK: 40,
  topP: 1,
  minP: 0,
  repetitionPenalty: 1,
  presencePenalty: 0,
  frequencyPenalty: 0,
  seed: 3,
};

/** Decodes 12 tokens. `topKOf` says what the sampler promises. Gives them, and the most that one cost. */
const decode = (settings, prompt, topKOf) =>
  withRuntime(path, { gpu: [hostCard()], place: "all", threads: 1 }, async (runtime) => {
    const [state, sampler] = [runtime.createSequence(), new Sampler({ ...PLAIN, ...settings }, prompt)];
    const [tokens, costs] = [[1], { gpuWaits: 0, busBytes: 0 }];
    const onLogits = (logits, _, candidates) => tokens.push(sampler.next(logits, candidates));
    while (tokens.length <= 12) {
      const before = runtime.counters();
      await runtime.forward([
        { kind: "decode", state, tokens: tokens.slice(-1), logitsWanted: "last", topK: topKOf(sampler), onLogits },
      ]);
      for (const key in costs) costs[key] = Math.max(costs[key], runtime.counters()[key] - before[key]);
    }
    return { tokens, ...costs };
  });

const lowering = (sampler) => ({ k: sampler.topK, hint() {}, lowers: (token) => sampler.adjusts(token) });
const allTokens = Array.from({ length: vocabulary }, (_, token) => token);

test.each([
  ["top-k sampling", {}],
  ["greedy decoding", { temperature: 0 }],
  ["penalties", { presencePenalty: 1.5, repetitionPenalty: 1.3 }],
])("with %s a card sends a shortlist, and the tokens are those of all logits", async (_, settings) => {
  const [listed, whole] = [
    await decode(settings, noiseTokens(150), lowering),
    await decode(settings, noiseTokens(150), () => undefined),
  ];
  expect(listed.tokens).toEqual(whole.tokens);
  expect(listed.gpuWaits).toBe(1);
  expect(whole.busBytes - listed.busBytes).toBe(4 * vocabulary - 8 * SHORTLIST_TOKENS);
});

test("where penalties leave the shortlist too few, the other logits follow", async () => {
  const [settings, prompt] = [{ repetitionPenalty: 50 }, allTokens.filter((token) => token % 50 > 0)];
  const [listed, whole] = [await decode(settings, prompt, lowering), await decode(settings, prompt, () => undefined)];
  expect(listed.tokens).toEqual(whole.tokens);
  expect(listed.gpuWaits).toBe(2);
});

test.each([
  ["a grammar or a bias", { k: 40, hint() {} }],
  ["a large k", { k: 200 }],
])("%s gets every logit at once", async (_, topK) => {
  const { gpuWaits, busBytes } = await decode({}, [], () => topK);
  expect(gpuWaits).toBe(1);
  expect(busBytes).toBeGreaterThan(4 * vocabulary);
});
