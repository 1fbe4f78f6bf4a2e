import { expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { fixture } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { relativeError } from "../support/numbers.js";
import { logitsOf, MODELS, withRuntime } from "../support/runtime.js";
import { safetensorsBytes } from "../support/safetensors.js";

/** One layer of zeros under a head of 16 MiB. */
function largeHeadedModel() {
  const [hidden, vocabulary] = [128, 32768];
  const square = (name) => ({ name: `model.layers.0.${name}_proj.weight`, shape: [hidden, hidden] });
  const norm = (name) => ({ name: `model.${name}.weight`, shape: [hidden] });
  const tensors = [
    { name: "model.embed_tokens.weight", shape: [vocabulary, hidden] },
    ...["self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"].map(square),
    ...["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"].map(norm),
  ];
  const config = {
    model_type: "llama",
    hidden_size: hidden,
    intermediate_size: hidden,
    num_hidden_layers: 1,
    num_attention_heads: 2,
    tie_word_embeddings: true,
  };
  return folderWith({ "config.json": JSON.stringify(config), "model.safetensors": safetensorsBytes(tensors) });
}

test("auto quantises only to fit, to q8 before q4, and says so", async () => {
  const path = largeHeadedModel();
  const plan = (options) => planRuntime(openCheckpoint(path), { context: 128, ...options });
  const least = async (trunk) => (await plan({ trunk })).plan.minimumBytes;
  const [keep, q8, q4] = [await least("keep"), await least("q8"), await least("q4")];
  expect(await plan({ ramBytes: keep })).toMatchObject({ trunk: "keep" });
  expect(await plan({ ramBytes: keep - 1 })).toMatchObject({ trunk: "q8" });
  await expect(plan({ ramBytes: keep - 1, trunk: "keep" })).rejects.toThrow(/needs at least/);
  await expect(plan({ ramBytes: q4 - 1 })).rejects.toThrow(
    `--trunk q4, which costs some accuracy, ${Math.ceil(q4 / 2 ** 20)}M`,
  );
  const notices = [];
  const trunk = await withRuntime(path, { ramBytes: q8 - 1 }, (runtime) => runtime.trunk, {
    notice: (text) => notices.push(text),
  });
  expect(trunk).toBe("q4");
  expect(notices).toEqual([expect.stringMatching(/quantised to q4.*--trunk keep/)]);
});

test.each(["llama", "qwen3_5_moe_fp8"])(
  "a quantised trunk of %s stays near the reference, q8 nearer than q4",
  async (name) => {
    const model = MODELS.find((candidate) => candidate.name === name);
    const errorWith = (trunk) =>
      withRuntime(model.path, { trunk, precision: "exact" }, async (runtime) =>
        relativeError(await logitsOf(runtime, model.tokens), model.logits()),
      );
    const [q8, q4] = [await errorWith("q8"), await errorWith("q4")];
    expect(q8).toBeGreaterThan(1e-3);
    expect(q8).toBeLessThan(q4 / 3);
    expect(q4).toBeLessThan(1);
  },
);

test("routers and narrow matrices keep their encoding", () => {
  const { sources } = buildModel(openCheckpoint(fixture("models", "qwen3_5_moe")), "q4").parts.trunk;
  const rowsIn = (name) => [
    ...new Set(sources.filter(({ encoding }) => encoding.name === name).map(({ rows }) => rows)),
  ];
  expect(rowsIn("BF16").sort()).toEqual([1, 6, 8]);
  expect(rowsIn("Q4_0")).toContain(384);
});
