import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { DeviceFailure } from "../../src/backends/gpu/device.js";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { Heat } from "../../src/policy/heat.js";
import { parsePlacing } from "../../src/policy/placement/place-list.js";
import { Residency } from "../../src/policy/residency.js";
import { TIERS } from "../../src/store/experts/directory.js";
import { scratchFolder } from "../support/files.js";
import { NOISE_SHAPE, noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { relativeError } from "../support/numbers.js";
import { logitsOf, MODELS, recording, sameBits, withRuntime } from "../support/runtime.js";
import { logitsInPhases, withRoomFor } from "./cards.js";
import { hostCard } from "./host-device.js";
import { forceSwaps, QWEN, testFailures, testPlacements } from "./test-models.js";

const named = (name) => MODELS.find((model) => model.name === name);
const open = () => hostCard().open();
const onCard = (options, card) => ({ gpu: [hostCard(card)], place: "all", precision: "exact", threads: 1, ...options });
const plan = (path, options) => planRuntime(openCheckpoint(path), { heat: "off", context: 128, ...options });
const homesOf = (runtime) => Array.from(runtime.tiers().homes, (home) => TIERS[home]);
const noise = writeNoiseModel();

describe("placements", () => testPlacements(open, [QWEN]));
describe("failures", () => testFailures(open, 23));

async function expectReference(model, options) {
  return withRuntime(model.path, options, async (runtime) => {
    expect(relativeError(await logitsInPhases(runtime, model.tokens), model.logits())).toBeLessThan(1e-4);
    expect(runtime.counters().gpuDispatches).toBeGreaterThan(0);
    return runtime.gpu.decisions;
  });
}

test("a list is obeyed as written, across two cards and the host", async () => {
  const place = parsePlacing("lmhead=1,dnproj=0:1+1:1,dnout=1,shexp=cpu:1+0,experts=1");
  const decisions = await expectReference(QWEN, onCard({ gpu: [hostCard(), hostCard({ index: 1 })], place }));
  const where = (name) =>
    decisions.filter(({ component }) => component === name).map(({ card, layers }) => `${card ?? "cpu"}:${layers}`);
  expect(["lmhead", "dnproj", "dnout", "attnproj", "shexp", "experts"].map((name) => where(name).join("+"))).toEqual([
    "1:1",
    "0:1+1:1+cpu:1",
    "1:3",
    "cpu:1",
    "cpu:1+0:3",
    "1:4",
  ]);
});

test("what a card lacks stays on the CPU, with the reason, and a selection of keys travels", async () => {
  const decisions = await expectReference(named("glm_moe_dsa"), onCard({}, { lacks: ["selectKeys"] }));
  const attention = decisions.filter(({ component }) => component === "attnproj");
  expect(attention.map(({ card }) => card)).toEqual([undefined, 0]);
  expect(attention[0].reason).toMatch(/lacks selectKeys/);
});

test("layers that route by token id can run on a card, beside attention that it lacks", async () => {
  const decisions = await expectReference(named("deepseek_v4"), onCard({}, { lacks: ["poolKeys"] }));
  const onCpu = decisions.filter(({ card }) => card === undefined);
  expect(onCpu).toMatchObject([{ component: "attnproj", layers: 3, reason: "the card lacks poolKeys" }]);
});

test("a head that is larger than a card's buffers is cut into parts", async () => {
  const decisions = await expectReference(
    QWEN,
    onCard({ chunk: 1, place: parsePlacing("lmhead=0,experts=off") }, { maxRegionBytes: 90_000 }),
  );
  expect(decisions.find(({ component }) => component === "lmhead")).toMatchObject({
    card: 0,
    bytes: expect.toSatisfy((n) => n > 90_000),
  });
});

test.each([0.2, 0.7, 1])("--vram holds with room for %d of the experts, and all is given back", async (share) => {
  const options = await withRoomFor(share, noise, onCard({ sequences: 2, context: 256 }));
  const card = hostCard();
  await withRuntime(noise, { ...options, gpu: [card] }, async (runtime) => {
    for (const seed of [1, 2]) await logitsOf(runtime, noiseTokens(200, seed));
    expect(card.devices[0].peakBytes).toBeLessThanOrEqual(runtime.gpu.cards[0].usedBytes);
    expect(runtime.gpu.cards[0].usedBytes).toBeLessThanOrEqual(options.vramBytes);
  });
  expect(card.devices.map(({ closed }) => closed)).toEqual([true]);
});

test("what a card holds takes no RAM, unless that is its memory too", async () => {
  const [alone, discrete, unified] = [
    await plan(noise, {}),
    await plan(noise, onCard()),
    await plan(noise, onCard({}, { unified: true })),
  ];
  expect(discrete.plan).toMatchObject({ unifiedBytes: 0, residentShare: 1 });
  expect(discrete.plan.expertCacheBytes).toBeLessThan(alone.plan.expertCacheBytes / 10);
  expect(discrete.plan.trunkBytes).toBeLessThan(alone.plan.trunkBytes / 10);
  expect(unified.plan.unifiedBytes).toBe(unified.gpu.cards[0].usedBytes);
  const ramBytes = unified.plan.minimumBytes + alone.plan.expertBytes / 2;
  const tight = await plan(noise, onCard({ ramBytes, chunk: 32 }, { unified: true }));
  expect(tight.plan.totalBytes).toBeLessThanOrEqual(ramBytes);
  expect(tight.gpu.cards[0].experts).toBeGreaterThan(0);
  expect(tight.gpu.cards[0].experts).toBeLessThan(unified.gpu.cards[0].experts);
});

test("a long prompt's experts visit the card, and two runs agree to the bit whatever the disk does", async () => {
  const options = await withRoomFor(0.3, noise, onCard({ context: 1024, chunk: 700 }));
  const tokens = [...noiseTokens(700), ...new Array(20).fill(3)];
  const run = (extra) =>
    withRuntime(noise, { ...options, vramBytes: undefined, ...extra }, async (runtime) => {
      const state = runtime.createSequence();
      const loaded = runtime.counters().swapBytes;
      const prompt = await logitsOf(runtime, tokens.slice(0, 700), undefined, state);
      const visited = runtime.counters().swapBytes - loaded;
      return {
        logits: Float32Array.from([...prompt, ...(await logitsOf(runtime, tokens.slice(700), 1, state))]),
        visited,
        runtime,
      };
    });
  const place = parsePlacing("attnproj=0,experts=0");
  const { gpu } = await plan(noise, { ...options, place, vramBytes: undefined });
  const vramBytes = gpu.cards[0].usedBytes - Math.floor(gpu.cards[0].expertBytes * 0.5);
  const [cached, streamed, cpu] = [
    await run({ place, vramBytes }),
    await run({ place, vramBytes, expertCacheBytes: 0 }),
    await run({ gpu: undefined, place: undefined }),
  ];
  expect(cached.visited).toBeGreaterThan(0);
  expect(sameBits(cached.logits, streamed.logits)).toBe(true);
  expect(relativeError(cached.logits, cpu.logits)).toBeLessThan(1e-4);
});

test("saved heat fills the card before the first token, and a resident has no copy in RAM", async () => {
  const heat = join(scratchFolder(), "noise.heat");
  const tokens = new Array(12).fill(7);
  await withRuntime(noise, { heat, precision: "exact" }, (runtime) => logitsOf(runtime, tokens, 1));
  const options = await withRoomFor(0.4, noise, onCard({ chunk: 32 }));
  const vramShare = (setting) =>
    withRuntime(noise, { ...options, heat: setting }, async (runtime) => {
      const resident = homesOf(runtime).filter((home) => home === "vram").length;
      expect(resident).toBe(runtime.gpu.cards[0].experts);
      expect(runtime.plan.expertCacheBytes).toBeLessThan(0.9 * (await plan(noise, {})).plan.expertCacheBytes);
      await logitsOf(runtime, tokens.slice(0, 3), 1);
      return runtime.counters().vramHits / (3 * NOISE_SHAPE.layers * NOISE_SHAPE.perToken);
    });
  expect(await vramShare("off")).toBeLessThan(0.7);
  expect(await vramShare(heat)).toBe(1);
});

describe.each([QWEN, named("gpt_oss"), named("qwen3_moe"), named("qwen4_exp")])(
  "the state of $name",
  ({ path, tokens, vocab, logits }) => {
    const expectRest = async (runtime, state, from) => {
      expect(state.position).toBe(from);
      const rest = await logitsOf(runtime, tokens.slice(from), undefined, state);
      expect(relativeError(rest, logits().subarray(from * vocab))).toBeLessThan(1e-4);
    };

    test("goes back, is saved, and is loaded into another sequence", () =>
      withRuntime(path, onCard({ sequences: 2 }), async (runtime) => {
        const [state, other] = [runtime.createSequence(), runtime.createSequence()];
        await runtime.forward([recording(state, tokens.slice(0, 17), []), recording(other, [1, 2, 3], [])]);
        expect(() => state.snapshot()).toThrow(/settled first/);
        await state.settle();
        const snapshot = state.snapshot();
        const saved = state.buffers(17).map((bytes) => bytes.slice());
        await logitsOf(runtime, [9, 8, 7], 1, state);
        if (state.canTruncate) state.truncate(17);
        else state.restore(snapshot);
        await expectRest(runtime, state, 17);

        for (const [i, bytes] of other.buffersAt(17).entries()) bytes.set(saved[i]);
        await expectRest(runtime, other, 17);

        let steps = 0;
        expect(await runtime.forward([recording(other, [4], [])], () => ++steps > 3)).toBe(false);
        other.truncate(0);
        await expectRest(runtime, other, 0);
      }));
  },
);

test("a trunk that fits only with the card loads, and the card's failure is then a clear error", async () => {
  const { plan: alone } = await plan(noise, { trunk: "keep", threads: 1, precision: "exact" });
  const card = hostCard();
  const options = onCard({ gpu: [card], trunk: "keep", ramBytes: alone.minimumBytes - 1 });
  await withRuntime(noise, options, async (runtime) => {
    await logitsOf(runtime, [1, 2]);
    card.devices[0].wait = () => Promise.reject(new DeviceFailure("It is gone."));
    for (const _ of [1, 2]) await expect(logitsOf(runtime, [1, 2])).rejects.toThrow(/does not fit in RAM.*It is gone/);
  });
});

test("cards are refused with the baseline, and a list that does not fit says so", async () => {
  await expect(plan(noise, onCard({ backend: "baseline" }))).rejects.toThrow(/baseline backend/);
  await expect(plan(noise, onCard({ place: parsePlacing("attnproj=0"), vramBytes: 200_000 }))).rejects.toThrow(
    /--place needs .* on card 0/,
  );
  await expect(plan(noise, onCard({ place: parsePlacing("lmhead=1") }))).rejects.toThrow(/names card 1/);
});

test("sequences never keep more snapshots than the CPU's plan has room for after a failure", async () => {
  const { plan: alone } = await plan(QWEN.path, { threads: 1, precision: "exact", chunk: 8 });
  const card = hostCard();
  const options = onCard({ gpu: [card], chunk: 8, ramBytes: Math.ceil(alone.minimumBytes + alone.stateBytes / 4) });
  await withRuntime(QWEN.path, options, async (runtime) => {
    const { snapshots } = runtime.plan;
    expect(runtime.backend).toMatch(/webgpu/);
    card.devices[0].wait = () => Promise.reject(new DeviceFailure("It is gone."));
    await logitsOf(runtime, [1, 2]);
    expect(runtime.backend).not.toMatch(/webgpu/);
    expect(snapshots).toBeLessThanOrEqual(runtime.plan.snapshots);
  });
});

test.each([
  ["its layers", "all"],
  ["only experts", "off"],
])("an expert that leaves a card with %s goes to RAM without a read of the file", async (_, place) => {
  const options = await withRoomFor(0.4, noise, onCard({ place, chunk: 64 }));
  const tokens = [...noiseTokens(20), ...new Array(44).fill(9), ...noiseTokens(30, 2)];
  const expected = await withRuntime(noise, { precision: "exact" }, (runtime) => logitsOf(runtime, tokens));
  forceSwaps();
  await withRuntime(noise, options, async (runtime) => {
    const [state, loaded, homes] = [runtime.createSequence(), runtime.counters(), homesOf(runtime)];
    const prompt = await logitsOf(runtime, tokens.slice(0, 64), undefined, state);
    const afterPrompt = homesOf(runtime);
    const answer = await logitsOf(runtime, tokens.slice(64), 1, state);
    expect(afterPrompt).not.toEqual(homes);
    expect(homesOf(runtime)).not.toEqual(afterPrompt);
    expect(homesOf(runtime)).not.toContain("disk");
    expect(runtime.counters()).toMatchObject({ diskBytes: loaded.diskBytes, expertMisses: 0 });
    expect(relativeError([...prompt, ...answer], expected)).toBeLessThan(1e-4);
  }).finally(() => vi.restoreAllMocks());
});

test("an expert that loses its slot in the pass that promoted it comes back whole", async () => {
  const options = await withRoomFor(0.2, noise, onCard({ chunk: 8 }));
  const tokens = new Array(8).fill(9);
  const expected = await withRuntime(noise, { precision: "exact" }, (runtime) => logitsOf(runtime, tokens));
  // Each layer's choices seem the hottest, and once promoted the coldest.
  const { promote } = Residency.prototype;
  const [uses, swaps] = [new Map(), []];
  vi.spyOn(Heat.prototype, "uses").mockImplementation((id) => uses.get(id) ?? 0);
  vi.spyOn(Residency.prototype, "promote").mockImplementation(function (bank, demand) {
    for (const expert of demand.experts) uses.set(this.heat.ids[bank].firstId + expert, 100);
    const own = promote.call(this, bank, demand);
    uses.clear();
    swaps.push(own[0]);
    for (const swap of swaps) if (swap) uses.set(swap.promoted, -1);
    return own;
  });
  const logits = await withRuntime(noise, options, (runtime) => logitsOf(runtime, tokens, 1)).finally(() =>
    vi.restoreAllMocks(),
  );
  expect(swaps[2].evicted).toBe(swaps[0].promoted);
  expect(relativeError(logits, expected)).toBeLessThan(1e-4);
});
