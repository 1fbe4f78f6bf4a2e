import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PHASES } from "../../src/engine/runtime/types.js";
import { fixture, readFloats, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { expectRefusal, json, tierwise } from "./support.js";

const MODEL = fixture("models", "qwen3_5_moe");
const EXPECTED = JSON.parse(readFileSync(join(MODEL, "expected.json"), "utf8"));
const EXACT = ["--precision", "exact"];

/** The negative log probability of each token from the second on. */
function surprises(logits, tokens) {
  return tokens.slice(1).map((token, i) => {
    const row = [...logits.subarray(i * EXPECTED.vocab, (i + 1) * EXPECTED.vocab)];
    return Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0)) - row[token];
  });
}
const perplexityOf = (values) => Math.exp(values.reduce((a, b) => a + b) / values.length);

describe("eval", () => {
  test("gives the reference's logits, greedy tokens and perplexity across chunks", async () => {
    const out = join(scratchFolder(), "logits.f32");
    const flags = ["--greedy", 16, "--logits-out", out, "--chunk", 13, "--gpu", "off", ...EXACT];
    const result = await json(["eval", MODEL, "--tokens", EXPECTED.tokens, ...flags]);
    const reference = readFloats(join(MODEL, "logits.f32"));
    expect(result).toMatchObject({ greedy: EXPECTED.greedy, gpuDispatches: 0, backend: expect.any(String) });
    expect(relativeError(readFloats(out), reference)).toBeLessThan(1e-4);
    expect(result.perplexity / perplexityOf(surprises(reference, EXPECTED.tokens))).toBeCloseTo(1, 4);
  });

  test("scores a text in windows of the context, or in the second halves of whole windows", async () => {
    const folder = scratchFolder();
    const [file, out] = [join(folder, "text"), join(folder, "logits")];
    writeFileSync(file, "It was the best of times, it was the worst of times.");
    const { ids } = await json(["tokenize", MODEL, "--file", file]);
    const length = Math.ceil(ids.length / 3) + 1;
    const windows = [];
    for (let start = 0; start < ids.length; start += length) {
      const tokens = ids.slice(start, start + length);
      await json(["eval", MODEL, "--tokens", tokens, "--logits-out", out, ...EXACT]);
      windows.push(surprises(readFloats(out), tokens));
    }
    const all = await json(["eval", MODEL, "--text", file, "--context", length, ...EXACT]);
    expect(all.perplexity / perplexityOf(windows.flat())).toBeCloseTo(1, 4);
    const halves = windows.slice(0, 2).flatMap((window) => window.slice(length >> 1));
    const halved = await json(["eval", MODEL, "--text", file, "--window", length, ...EXACT]);
    expect(halved.scoredTokens).toBe(halves.length);
    expect(halved.perplexity / perplexityOf(halves)).toBeCloseTo(1, 4);
  });

  test("a refusal leaves an earlier logits file as it was", async () => {
    const folder = scratchFolder();
    const out = join(folder, "logits");
    writeFileSync(out, "earlier");
    await expectRefusal(["eval", MODEL, "--tokens", "1,384", "--logits-out", out], /Token 384.*from 0 to 383/);
    expect([readdirSync(folder), readFileSync(out, "utf8")]).toEqual([["logits"], "earlier"]);
  });
});

test("tokenize keeps every byte of the file", async () => {
  const file = join(scratchFolder(), "text");
  const text = "\ufeff a\r\n語\n";
  writeFileSync(file, text);
  const { ids } = await json(["tokenize", MODEL, "--file", file]);
  expect((await tierwise(["tokenize", MODEL, text])).stdout).toBe(`${ids}\n`);
});

test("info names the backend that eval uses, and the architecture", async () => {
  const { backend } = await json(["eval", MODEL, "--tokens", 1]);
  expect(await json(["info"])).toMatchObject({ backend });
  expect(await json(["info", join(MODEL, "model.gguf")])).toMatchObject({ backend, architecture: "qwen3_5_moe" });
});

test("run accepts the smallest budget that plan gives, stays under it, and refuses less", async () => {
  const { minimumBytes, totalBytes, expertCacheBytes } = await json(["plan", MODEL]);
  expect(totalBytes).toBeGreaterThanOrEqual(minimumBytes);
  expect(expertCacheBytes).toBeGreaterThan(0);
  const { peakRssBytes } = await json(["run", MODEL, "Hello", "--max-tokens", 4, "--ram", minimumBytes]);
  expect(peakRssBytes).toBeLessThan(minimumBytes);
  await expectRefusal(["run", MODEL, "Hello", "--ram", minimumBytes - 2 ** 20], /MiB/);
});

test("bench reports each phase, and raises the context to what it needs", async () => {
  const flags = ["--prompt", 8, "--generate", 4, "--depth", 30, "--context", 16, "--expert-cache", 0, "--profile"];
  const { prefill, decode, ...rest } = await json(["bench", MODEL, ...flags]);
  expect(prefill).toMatchObject({ tokens: 8, tokensPerSecond: 8 / prefill.seconds });
  expect(decode).toMatchObject({ tokens: 4, hitRate: 0 });
  expect(decode.diskBytesPerToken).toBeGreaterThan(0);
  expect(decode.weightBytesPerToken).toBeGreaterThan(prefill.weightBytesPerToken);
  expect(Object.keys(decode.profile).sort()).toEqual([...PHASES].sort());
  expect(rest).toMatchObject({
    directIo: expect.any(Boolean),
    peakRssBytes: expect.any(Number),
    plan: { context: 38 },
  });
});

test.each([
  [["eval", MODEL], /Give --tokens/],
  [["eval", MODEL, "--tokens", "1,x"], /token ids/],
  [["eval", MODEL, "--tokens", "1,2,3", "--context", 2], /3 tokens, but the context holds 2/],
  [["plan", MODEL, "--expert-cache", "much"], /--expert-cache must be auto or a size/],
  [["bench", MODEL, "--gpu", "opencl"], /--gpu must be auto, off, webgpu or cuda/],
  [["bench", MODEL, "--gpu", "cuda:99"], /CUDA is unavailable: .*--gpu auto runs without it|CUDA has no card 99/],
  [["info", "absent.gguf"], /absent.gguf/],
  [["pull", MODEL], /hf:owner\/repo/],
  [["plann"], /Did you mean plan/],
])("refusal %# names its cause", (args, message) => expectRefusal(args, message));
