import { describe, expect, test } from "vitest";
import { ngramRows } from "../../src/layers/ngram-hash.js";
import { decode } from "../../src/quant/encoding.js";
import { F8_E4M3 } from "../../src/quant/plain.js";
import { relativeError } from "../support/numbers.js";
import { logitsOf, MODELS, sameBits, withRuntime } from "../support/runtime.js";
import { safetensorsVariant } from "../support/variants.js";

const reference = (name) => MODELS.find((model) => model.name === name);
const run = (path, tokens, options) =>
  withRuntime(path, { precision: "exact", ...options }, (r) => logitsOf(r, tokens));

describe("the n-gram table", () => {
  const { tokens } = reference("qwen4_exp");
  const isShard = ({ name }) => name.includes(".shard_");
  const codesOf = ({ data }) => Uint8Array.from({ length: data.length / 2 }, (_, i) => data[2 * i] & 0xbf);

  test("in FP8 with one scale for all shards is as its decoded numbers", async () => {
    const scale = Float32Array.of(0.75);
    const fp8 = safetensorsVariant("qwen4_exp", {}, (tensor) => {
      if (!isShard(tensor)) return tensor;
      const shard = { ...tensor, dtype: "F8_E4M3", data: codesOf(tensor) };
      const shared = { name: tensor.name.replace("shard_0.weight", "weight_scale"), shape: [1], data: scale };
      return tensor.name.includes("shard_0") ? [shard, shared] : shard;
    });
    const decoded = safetensorsVariant("qwen4_exp", {}, (tensor) => {
      if (!isShard(tensor)) return tensor;
      const values = new Float32Array(tensor.data.length / 2);
      decode(F8_E4M3, new DataView(codesOf(tensor).buffer), 0, values);
      return { ...tensor, dtype: "F32", data: values.map((value) => value * scale[0]) };
    });
    expect(sameBits(await run(fp8, tokens), await run(decoded, tokens))).toBe(true);
  });

  test("is refused in FP8 without its scale", async () => {
    const path = safetensorsVariant("qwen4_exp", {}, (t) =>
      isShard(t) ? { ...t, dtype: "F8_E4M3", data: codesOf(t) } : t,
    );
    await expect(run(path, tokens)).rejects.toThrow(/shard_0.*F8_E4M3/);
  });

  test("is refused when a shard is missing", async () => {
    const path = safetensorsVariant("qwen4_exp", {}, (tensor) => (tensor.name.includes("shard_2") ? [] : tensor));
    await expect(run(path, tokens)).rejects.toThrow("reaches outside its table");
  });

  test("is hashed with signed 64-bit products, and a remainder that is never negative", () => {
    const hash = { multipliers: [2n ** 62n + 1n, 1n], heads: [{ firstRow: 100, rows: 7n }], endToken: 9 };
    // 2 x (2^62 + 1) wraps to 2 - 2^63, the earlier token makes that 3 - 2^63, and 2^63 is 1 modulo 7.
    expect(ngramRows(hash, [1, 2])).toEqual([102]);
  });
});

test("a sliding window takes the same memory in any context", async () => {
  const path = safetensorsVariant("gpt_oss", { layer_types: new Array(4).fill("sliding_attention") });
  const stateBytes = (context) => withRuntime(path, { context }, async ({ plan }) => plan.stateBytes);
  expect(await stateBytes(4096)).toBe(await stateBytes(64));
});

test.each(["gpt_oss", "qwen4_exp", "glm_moe_dsa"])(
  "%s gives the same bits far beyond its window or budget",
  async (name) => {
    const { path, vocab } = reference(name);
    const tokens = Array.from({ length: 1100 }, (_, i) => (i * i + 7 * i) % vocab);
    const inChunks = (chunk, threads) => run(path, tokens, { context: tokens.length, chunk, threads });
    expect(sameBits(await inChunks(600, 1), await inChunks(37, 3))).toBe(true);
  },
);

test.each([{ index_topk_pattern: "FFSF" }, { index_topk_freq: 2, index_skip_topk_offset: 2 }])(
  "the layers that reuse a selection may be given as %o",
  async (settings) => {
    const { tokens, logits } = reference("glm_moe_dsa");
    const path = safetensorsVariant("glm_moe_dsa", { indexer_types: null, ...settings });
    expect(relativeError(await run(path, tokens), logits())).toBeLessThan(1e-4);
  },
);

test.each([
  ["glm_moe_dsa", { indexer_types: ["shared", "full", "shared", "full"] }, "first layer has no indexer"],
  ["glm_moe_dsa", { index_topk: 100000 }, "up to 16384"],
  ["glm_moe_dsa", { index_head_dim: 8 }, "RoPE cannot turn 16 columns"],
  ["qwen4_exp", { indexer_budget: 15 }, "15 keys in groups of 4"],
  ["qwen4_exp", { ngram_size: 4 }, "64-bit integers"],
  ["qwen4_exp", { eos_token_id: null }, "eos_token_id names no token"],
  ["gpt_oss", { sliding_window: 0 }, "sliding_window is 0"],
])("%s with %o is refused", async (name, settings, reason) => {
  await expect(run(safetensorsVariant(name, settings), [1])).rejects.toThrow(reason);
});
