// Forms of the fixtures' architectures that the fixtures themselves do not have. Each is made by rewriting a GGUF.
import { describe, expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { floatToHalf, halfToFloat } from "../../src/quant/half.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, logitsOf, MODELS, withRuntime } from "../support/runtime.js";
import { ggufVariant } from "../support/variants.js";

const [DEEPSEEK, GLM] = ["deepseek_v3", "glm4_moe"].map((name) => MODELS.find((m) => m.name === `${name} (GGUF)`));

const run = (path, options) =>
  withRuntime(path, { precision: "exact", ...options }, (runtime) => logitsOf(runtime, DEEPSEEK.tokens.slice(0, 12)));

/** Each gives a tensor in its encoding, and the float32 tensor of the same values. */
const ROUNDINGS = {
  F16(tensor) {
    const data = Uint16Array.from(tensor.data, floatToHalf);
    return [
      { ...tensor, type: 1, data },
      { ...tensor, data: Float32Array.from(data, halfToFloat) },
    ];
  },
  Q8_0(tensor) {
    const scale = 2 ** -8;
    const codes = Int8Array.from(tensor.data, (value) => Math.max(-127, Math.min(Math.round(value / scale), 127)));
    const blocks = Array.from({ length: codes.length / 32 }, (_, i) => [
      new Uint8Array(Uint16Array.of(floatToHalf(scale)).buffer),
      new Uint8Array(codes.buffer, 32 * i, 32),
    ]);
    return [
      { ...tensor, type: 8, data: Buffer.concat(blocks.flat()) },
      { ...tensor, data: Float32Array.from(codes, (code) => code * scale) },
    ];
  },
};

/** As llama.cpp wrote the model before it split `kv_b_proj`. */
function unsplit(encode = (tensor) => tensor) {
  const settings = {
    "attention.head_count_kv": 4,
    "attention.key_length": 48,
    "attention.value_length": 24,
    "attention.key_length_mla": undefined,
    "attention.value_length_mla": undefined,
  };
  return ggufVariant("deepseek_v3", settings, (tensor, read) => {
    if (tensor.name.includes("attn_v_b")) return [];
    if (!tensor.name.includes("attn_k_b")) return tensor;
    const values = read(tensor.name.replace("k_b", "v_b"));
    const [[heads, latent, keySize], valueSize] = [tensor.shape, values.shape[1]];
    const rows = keySize + valueSize;
    const data = new Float32Array(heads * rows * latent).map((_, i) => {
      const [head, row, column] = [Math.floor(i / latent / rows), Math.floor(i / latent) % rows, i % latent];
      return row < keySize
        ? tensor.data[(head * latent + column) * keySize + row]
        : values.data[(head * valueSize + row - keySize) * latent + column];
    });
    return encode({ name: tensor.name.replace("k_b", "kv_b"), shape: [heads * rows, latent], data });
  });
}

describe("latent attention", () => {
  test("loads from an older GGUF with one matrix for keys and values", async () => {
    const logits = await run(unsplit());
    expect(relativeError(logits, DEEPSEEK.logits().subarray(0, logits.length))).toBeLessThan(1e-4);
  });

  test.each(Object.keys(ROUNDINGS))("loses nothing when it transposes keys that are %s", async (name) => {
    const [encoded, plain] = [0, 1].map((i) => unsplit((tensor) => ROUNDINGS[name](tensor)[i]));
    const expected = await run(plain);
    for (const backend of BACKEND_NAMES) {
      expect(relativeError(await run(encoded, { backend }), expected), backend).toBeLessThan(1e-5);
    }
  });

  test("rounds each head's activations for quantised head matrices", async () => {
    const [encoded, plain] = [0, 1].map((i) =>
      ggufVariant("deepseek_v3", {}, (tensor) =>
        /attn_[kv]_b/.test(tensor.name) ? ROUNDINGS.Q8_0(tensor)[i] : tensor,
      ),
    );
    const options = { precision: "high" };
    expect(relativeError(await run(encoded, options), await run(plain, options))).toBeLessThan(2e-3);
  });

  test("caches only the latent and the shared key", async () => {
    const stateBytes = async (context) =>
      (await planRuntime(openCheckpoint(DEEPSEEK.path), { context })).plan.stateBytes;
    const [layers, latent, sharedKey, halfBytes] = [4, 96, 16, 2];
    expect((await stateBytes(2048)) - (await stateBytes(1024))).toBe(1024 * layers * (latent + sharedKey) * halfBytes);
  });
});

test.each([
  [{ expert_group_count: 5 }, "cannot choose 3 of 12 experts from 2 of 5 equal groups"],
  [{ expert_group_count: 6, expert_group_used_count: 1 }, "cannot choose 3 of 12 experts from 1 of 6 equal groups"],
  [{ expert_gating_func: 3 }, "expert_gating_func is 3"],
  [{ "attention.kv_lora_rank": 2000 }, "up to 1024 are supported"],
  [{ "attention.key_length_mla": 16 }, "attn_q_b.weight is 192 x 128"],
])("the settings %o are refused", async (settings, message) => {
  await expect(run(ggufVariant("deepseek_v3", settings))).rejects.toThrow(message);
});

test("a deepseek2 GGUF with no gating keys routes by a softmax that is not renormalised", async () => {
  const withoutBias = (tensor) => (tensor.name.includes("exp_probs_b") ? [] : tensor);
  const gated = (expert_gating_func, expert_weights_norm) =>
    run(ggufVariant("deepseek_v3", { expert_gating_func, expert_weights_norm }, withoutBias));
  const logits = await gated(undefined, undefined);
  expect(logits).toEqual(await gated(1, false));
  expect(relativeError(logits, await gated(2, false))).toBeGreaterThan(0.01);
});

test("GLM without norms of queries and keys runs, as GLM-4.5-Air", async () => {
  const air = await run(ggufVariant("glm4_moe", {}, (tensor) => (/attn_[qk]_norm/.test(tensor.name) ? [] : tensor)));
  const normalized = await run(GLM.path);
  // The first token attends only to itself, so its queries and keys have no effect.
  expect(relativeError(air.subarray(0, GLM.vocab), normalized.subarray(0, GLM.vocab))).toBeLessThan(1e-6);
  expect(relativeError(air, normalized)).toBeGreaterThan(0.01);
});
