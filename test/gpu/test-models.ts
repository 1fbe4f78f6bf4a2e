// Whole models on any device. `open` gives a device each time that it is called.
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { PassCompiler } from "../../src/pass/compiler.js";
import { Heat } from "../../src/policy/heat.js";
import { Residency } from "../../src/policy/residency.js";
import { relativeError } from "../support/numbers.js";
import { logitsOf, MODELS, recording, sameBits, withRuntime } from "../support/runtime.js";
import { lentCard, logitsInPhases, withRoomFor } from "./cards.js";

export const QWEN = MODELS.find(({ name }) => name === "qwen3_5_moe (GGUF)");

/** Until mocks are restored, every decoded token seems far hotter than all before it, so each layer swaps. */
export function forceSwaps() {
  const { uses } = Heat.prototype;
  const { promote } = Residency.prototype;
  let [weight, boosts] = [8, new Map()];
  vi.spyOn(Heat.prototype, "uses").mockImplementation(function (id) {
    return uses.call(this, id) + (boosts.get(id) ?? 0);
  });
  vi.spyOn(Residency.prototype, "promote").mockImplementation(function (bank, demand) {
    if (bank === 0) weight = Math.min(weight * 4, 1e30);
    if (!this.heat.inPrompt)
      for (const expert of demand.experts) boosts.set(this.heat.ids[bank].firstId + expert, weight);
    return promote.call(this, bank, demand);
  });
}

export function useDevices(open, count) {
  const devices = [];
  beforeAll(async () => {
    while (devices.length < count) devices.push(await open(devices.length));
  });
  afterEach(() => vi.restoreAllMocks());
  afterAll(async () => {
    for (const device of devices) await device.close();
  });
  return devices;
}

/** Checks a fixture against its reference, with no fallback, and gives what the cards did. */
async function runFixture(model, options) {
  const notices = [];
  const run = async (runtime) => {
    const before = runtime.counters();
    const logits = await logitsInPhases(runtime, model.tokens);
    expect(notices.filter((text) => !text.startsWith("Nothing"))).toEqual([]);
    expect(relativeError(logits, model.logits())).toBeLessThan(1e-4);
    const counters = Object.fromEntries(Object.entries(runtime.counters()).map(([key, n]) => [key, n - before[key]]));
    const { layers, expertsPerLayer } = runtime.facts;
    return { ...counters, gpu: runtime.gpu, layers, hasExperts: expertsPerLayer > 0 };
  };
  return withRuntime(model.path, { precision: "exact", ...options }, run, { notice: (text) => notices.push(text) });
}

/** Models whose shared KV caches keep some layers off a card. */
const PARTLY_ON_CPU = /^gemma4_dense/;

/** A segment that decodes its first token. The others are drafts, of which only the first is accepted. */
const decoding = (state, tokens, logits) => ({
  ...recording(state, tokens, logits),
  kind: tokens.length > 1 ? "verify" : "decode",
  accepts: (drafts) => drafts < 2,
});

/** The logits of two sequences that decode alone and together, with drafts and without. */
async function decodeInTurns(runtime, tokens) {
  const [first, second, logits] = [runtime.createSequence(), runtime.createSequence(), []];
  await runtime.forward([recording(first, tokens.slice(0, 12), logits), recording(second, tokens.slice(0, 3), logits)]);
  const next = (state, rows) => decoding(state, tokens.slice(state.position, state.position + rows), logits);
  for (let round = 0; round < 3; round++) {
    for (const state of [first, second]) await runtime.forward([next(state, 1)]);
    await runtime.forward([next(round % 2 ? first : second, 4)]);
    await runtime.forward([next(second, 1), next(first, 1)]);
  }
  return Float32Array.from(logits);
}

export function testPlacements(open, models = MODELS) {
  const devices = useDevices(open, 2);
  const cards = (count) => devices.slice(0, count).map((device, index) => lentCard(device, { index }));

  describe.each(models)("$name is within 1e-4", (model) => {
    const isPartly = PARTLY_ON_CPU.test(model.name);

    test("with everything on the card that it can run", async () => {
      const result = await runFixture(model, { gpu: cards(1), place: "all" });
      const onCpu = result.gpu.decisions.filter(({ card }) => card === undefined);
      expect(onCpu.filter(({ reason }) => !(isPartly && reason.includes("the card lacks")))).toEqual([]);
      expect(result.gpuDispatches).toBeGreaterThan((isPartly ? 5 : 25) * result.layers);
      expect(result).toMatchObject({ vramHits: result.expertHits, expertMisses: 0, swapBytes: 0 });
    });

    // A model's two formats are placed alike, unless their experts' encodings differ.
    if (model !== QWEN && /(?<!mxfp4) \(GGUF/.test(model.name)) return;

    test("with experts only", async () => {
      const result = await runFixture(model, { gpu: cards(1), place: "off" });
      expect(result.gpu.cards[0].trunkBytes).toBe(0);
      expect(result.vramHits).toBe(result.expertHits);
      expect([result.vramHits > 0, result.gpuDispatches > 0]).toEqual([result.hasExperts, result.hasExperts]);
    });

    test("with part of the experts, which are swapped and read from disk", async () => {
      const options = { gpu: cards(1), place: "all", precision: "exact", chunk: 32, expertCacheBytes: 0 };
      forceSwaps();
      const result = await runFixture(model, await withRoomFor(0.6, model.path, options));
      expect(result.gpuDispatches).toBeGreaterThan(0);
      for (const count of ["vramHits", "expertMisses", "swapBytes"])
        expect(result[count] > 0, count).toBe(result.hasExperts);
    });

    test.each(["expert", "layer"])("on two devices, with homes by %s", async (home) => {
      const before = devices.map(({ counters }) => counters.dispatches);
      const result = await runFixture(model, { gpu: cards(2), place: "all", home });
      const busy = devices.map(({ counters }, i) => counters.dispatches > before[i]);
      expect(busy).toEqual([true, result.hasExperts || home === "layer"]);
      expect(result.vramHits).toBe(result.expertHits);
    });
  });

  test("with everything resident, a token costs one wait, with drafts too, and the heat hears of every choice", async () => {
    await withRuntime(QWEN.path, { gpu: cards(1), place: "all", draft: 3 }, async (runtime) => {
      const { layers, expertsPerToken } = runtime.facts;
      const state = runtime.createSequence();
      await logitsOf(runtime, QWEN.tokens.slice(0, 20), undefined, state);
      for (const rows of [1, 1, 4, 1, 1]) {
        const before = runtime.counters();
        await runtime.forward([decoding(state, QWEN.tokens.slice(state.position, state.position + rows), [])]);
        const after = runtime.counters();
        expect(after.gpuWaits - before.gpuWaits).toBe(1);
        expect(after.vramHits - before.vramHits).toBe(after.expertHits - before.expertHits);
        if (rows === 1) expect(after.vramHits - before.vramHits).toBe(layers * expertsPerToken);
      }
      const heat = runtime.tiers().heat.reduce((a, b) => a + b);
      expect(heat).toBeCloseTo(layers * expertsPerToken, 3);
    });
  });

  test.each([
    ["everything on one card", 1, 1],
    ["some of the experts on one card", 1, 0.6],
    ["some of the experts on two cards", 2, 0.6],
  ])("recorded and eager passes give equal bits, with %s", async (_, count, share) => {
    const wishes = { gpu: cards(count), place: "all", home: "expert", chunk: 32, sequences: 2, draft: 3 };
    const options = await withRoomFor(share, QWEN.path, wishes);
    const run = (runtime) => decodeInTurns(runtime, QWEN.tokens);
    forceSwaps();
    const recorded = await withRuntime(QWEN.path, options, run);
    vi.restoreAllMocks();
    forceSwaps();
    const replayed = vi.spyOn(PassCompiler.prototype, "replayed").mockImplementation(PassCompiler.prototype.eager);
    const eager = await withRuntime(QWEN.path, options, run);
    expect(replayed).toHaveBeenCalled();
    expect(sameBits(recorded, eager)).toBe(true);
  });

  test("a decoded token of Qwen3.6 waits once a layer and once more, and only activations cross the bus", async () => {
    const options = await withRoomFor(0.5, QWEN.path, { gpu: cards(1), place: "all", chunk: 32 });
    forceSwaps();
    await withRuntime(QWEN.path, options, async (runtime) => {
      const { layers, hidden, vocabulary, expertsPerToken } = runtime.facts;
      const state = runtime.createSequence();
      await logitsOf(runtime, QWEN.tokens.slice(0, 20), undefined, state);
      // A layer's input and choices come up. Results, angles and two entries of the directory go down.
      const layerValues = hidden + expertsPerToken * (hidden + 1) + 8 + 8;
      const first = runtime.counters();
      for (const token of QWEN.tokens.slice(20, 28)) {
        const before = runtime.counters();
        await logitsOf(runtime, [token], 1, state);
        const after = runtime.counters();
        expect(after.gpuWaits - before.gpuWaits).toBeLessThanOrEqual(layers + 1);
        expect(after.busBytes - before.busBytes).toBeLessThanOrEqual(4 * (hidden + layers * layerValues + vocabulary));
      }
      expect(runtime.counters().swapBytes).toBeGreaterThan(first.swapBytes);
    });
  });
}

/** Some layers of each kind are on the card and some on the host, and experts are in all three tiers. */
export const MIXED_PLACES = {
  dnproj: [{ place: 0, layers: 1 }],
  shexp: [{ place: 0, layers: 1 }],
  attnproj: [{ place: 0 }],
  lmhead: [{ place: 0 }],
  experts: [{ place: 0, layers: 2 }],
};

/** A prompt, a snapshot, a token, a step back, drafts and a token. Gives the error of all logits, and the notices. */
export async function converse(options) {
  const { tokens, vocab, path } = QWEN;
  const [logits, notices] = [[], []];
  const run = async (runtime) => {
    const state = runtime.createSequence();
    await runtime.forward([recording(state, tokens.slice(0, 10), logits)]);
    await state.settle();
    const snapshot = state.snapshot();
    await runtime.forward([{ kind: "decode", state, tokens: [5], logitsWanted: "none" }]);
    state.restore(snapshot);
    await runtime.forward([decoding(state, [...tokens.slice(10, 12), 5], logits)]);
    await runtime.forward([decoding(state, [tokens[12]], logits)]);
    return runtime.backend;
  };
  const backend = await withRuntime(path, options, run, { notice: (text) => notices.push(text) });
  return { error: relativeError(logits, QWEN.logits().subarray(0, 13 * vocab)), notices, backend };
}

export const mixedOptions = (card) =>
  withRoomFor(0.6, QWEN.path, {
    gpu: [card],
    place: MIXED_PLACES,
    precision: "exact",
    chunk: 16,
    threads: 1,
    draft: 2,
  });

export function expectFallback({ error, notices, backend }, where) {
  expect(error, where).toBeLessThan(1e-4);
  expect(notices, where).toEqual([expect.stringMatching(/^The GPU failed, so the CPU takes over/)]);
  expect(backend, where).not.toMatch(/webgpu|cuda/);
}

/** `every` is the step from one failing call to the next. */
export function testFailures(open, every = 1) {
  const devices = useDevices(open, 1);

  test("a failure at each device call in turn still gives the right answer", async () => {
    const options = await mixedOptions(lentCard(devices[0]));
    const attempt = (card) => {
      vi.restoreAllMocks();
      forceSwaps();
      return converse({ ...options, gpu: [card] });
    };
    const sound = lentCard(devices[0]);
    expect(await attempt(sound)).toMatchObject({ notices: [], backend: expect.stringMatching(/webgpu|cuda/) });
    expect([...new Set(sound.calls)].sort().join()).toBe("allocate,dispatch,download,flush,join,stage,upload,wait");
    for (let failAt = 1; failAt <= sound.calls.length; failAt += every) {
      expectFallback(await attempt(lentCard(devices[0], { failAt })), `call ${failAt}, a ${sound.calls[failAt - 1]}`);
    }
    console.log(`Failed every ${every} of ${sound.calls.length} device calls.`);
  });
}
