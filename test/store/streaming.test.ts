import { copyFileSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { TIERS } from "../../src/store/experts/directory.js";
import { scratchFolder } from "../support/files.js";
import { noiseTokens, writeNoiseModel } from "../support/noise-model.js";
import { logitsOf, sameBits, withRuntime } from "../support/runtime.js";

const original = writeNoiseModel();
const STREAMED = { expertCacheBytes: 2e6, sequences: 2 };

function copyOfModel() {
  const path = join(scratchFolder(), "copy.gguf");
  copyFileSync(original, path);
  return path;
}

describe.each([
  { backend: "auto", directIo: "on" },
  { backend: "auto", directIo: "off" },
  { backend: "baseline", directIo: "off" },
])("with the $backend backend and direct I/O $directIo", async (options) => {
  const tokens = noiseTokens(5);
  const expected = await withRuntime(original, options, (runtime) => logitsOf(runtime, tokens));
  const whole = readFileSync(original);

  // Each cut leaves that layer's experts with some of their matrices, and without others.
  test.each([
    { layer: "first", keptBytes: 900_001, expertCacheBytes: 2e6 },
    { layer: "last", keptBytes: whole.length - 700_001, expertCacheBytes: 2e6 },
    { layer: "last", keptBytes: whole.length - 700_001, expertCacheBytes: 0 },
  ])("a file cut in the $layer layer fails a pass, and serves the next once mended", async (situation) => {
    const [path, { keptBytes, expertCacheBytes }] = [copyOfModel(), situation];
    await withRuntime(path, { ...options, expertCacheBytes }, async (runtime) => {
      const state = runtime.createSequence();
      const before = await logitsOf(runtime, tokens.slice(0, 1), 1, state);
      truncateSync(path, keptBytes);
      const failing = logitsOf(runtime, tokens.slice(1), 7, state);
      await expect(failing).rejects.toThrow(TierwiseError);
      await expect(failing).rejects.toThrow(/Cannot read \d+ bytes at offset \d+ of .*copy\.gguf: the file ended/);
      expect(state.position).toBe(1);

      writeFileSync(path, whole);
      const after = await logitsOf(runtime, tokens.slice(1), 7, state);
      expect(sameBits(Float32Array.from([...before, ...after]), expected)).toBe(true);
    });
  });

  test("a loaded model outlives its file's name", async () => {
    const path = copyOfModel();
    await withRuntime(path, { ...options, ...STREAMED }, async (runtime) => {
      rmSync(path);
      expect(sameBits(await logitsOf(runtime, tokens), expected)).toBe(true);
    });
  });
});

test("a model that fits is read once, at load, through the page cache", async () => {
  await withRuntime(original, {}, async (runtime) => {
    const { diskBytes } = runtime.counters();
    await logitsOf(runtime, noiseTokens(50));
    expect(runtime.counters()).toMatchObject({ diskBytes, expertMisses: 0 });
    expect(runtime.directIo).toBe(false);
  });
});

test("with no cache, every use of an expert is a miss", async () => {
  await withRuntime(original, { expertCacheBytes: 0 }, async (runtime) => {
    await logitsOf(runtime, [5, 5, 5], 1);
    expect(runtime.counters()).toMatchObject({ expertHits: 0, expertMisses: 3 * 4 * 3 });
  });
});

test("saved heat warms the next start", async () => {
  const options = { ...STREAMED, heat: join(scratchFolder(), "noise.heat"), readAhead: false };
  const tokens = noiseTokens(3);
  const cold = await withRuntime(original, options, async (runtime) => ({
    logits: await logitsOf(runtime, tokens, 1),
    ...runtime.counters(),
  }));
  expect(cold.expertMisses).toBeGreaterThan(12);

  await withRuntime(original, options, async (runtime) => {
    while (runtime.counters().diskBytes < cold.diskBytes) await sleep(5);
    expect(sameBits(await logitsOf(runtime, tokens, 1), cold.logits)).toBe(true);
    expect(runtime.counters().expertMisses).toBe(0);
  });
});

test("a chunk that skips the last layer reads none of its experts", async () => {
  await withRuntime(original, { ...STREAMED, context: 512 }, async (runtime) => {
    const state = runtime.createSequence();
    // With fewer tokens the layer before uses too few of its experts for the next to be read ahead.
    await runtime.forward([{ kind: "prefill", tokens: noiseTokens(400), state, logitsWanted: "none" }]);
    const { expertsPerLayer } = runtime.facts;
    const inRam = Array.from(runtime.tiers().homes, (home) => TIERS[home] === "ram");
    expect(inRam.slice(0, -expertsPerLayer)).toContain(true);
    expect(inRam.slice(-expertsPerLayer)).not.toContain(true);
  });
});

test("heat follows a shift in routing as quickly for 33 sequences as for 32", async () => {
  const heatAfterShift = (sequences) =>
    withRuntime(original, { sequences, chunk: 64, context: 32, threads: 1 }, async (runtime) => {
      const states = Array.from({ length: sequences }, () => runtime.createSequence());
      const decode = (token) =>
        runtime.forward(states.map((state) => ({ kind: "decode", tokens: [token], state, logitsWanted: "none" })));
      for (let pass = 0; pass < 20; pass++) await decode(5);
      const before = runtime.tiers().heat;
      for (let pass = 0; pass < 3; pass++) await decode(9);
      return Math.max(...runtime.tiers().heat.filter((_, id) => before[id] === 0));
    });
  expect((await heatAfterShift(33)) / (await heatAfterShift(32))).toBeCloseTo(1, 1);
});
