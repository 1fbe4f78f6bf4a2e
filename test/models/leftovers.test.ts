import { expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { fixture } from "../support/files.js";
import { ALL_MODELS } from "../support/runtime.js";

const FOLDER = openCheckpoint(fixture("models", "qwen3_moe"));
const GGUF = openCheckpoint(fixture("models", "qwen3_moe", "model.gguf"));

const withSettings = (base, settings) => ({ ...base, config: { ...base.config, ...settings } });

function withTensors(base, ...names) {
  const tensors = new Map(base.tensors);
  const [any] = tensors.values();
  for (const name of names) tensors.set(name, { ...any, name });
  return { ...base, tensors };
}

test.each(ALL_MODELS)("all of $name is read, or known to be unused", ({ path }) => {
  expect(buildModel(openCheckpoint(path)).notices).toEqual([]);
});

test.each([
  [
    withTensors(FOLDER, "model.layers.0.post_mlp_norm.weight", "model.layers.1.post_mlp_norm.weight"),
    /"model.layers.0.post_mlp_norm.weight"\.$/,
  ],
  [withTensors(GGUF, "blk.2.attn_sinks.weight"), /does not use: "blk.2.attn_sinks.weight"/],
  [withTensors(GGUF, ...[..."abcdef"]), /"d" and 2 more/],
  [withSettings(FOLDER, { num_hidden_layers: 3 }), /does not use: "model.layers.3\./],
  [withSettings(FOLDER, { final_logit_softcapping: 30 }), /not understand: "final_logit_softcapping" = 30/],
  [withSettings(FOLDER, { rope_scaling: { type: "linear", factor: 2, alpha: 9 } }), /: "rope_scaling.alpha" = 9\.$/],
  [withSettings(FOLDER, { layer_types: ["full_attention", "chunked_attention"] }), /"layer_types"/],
  [withSettings(FOLDER, { routed_scaling_factor: 2.5 }), /"routed_scaling_factor" = 2.5/],
  [withSettings(GGUF, { "attention.causal": false }), /"attention.causal" = false/],
  [withSettings(GGUF, { "attention.sliding_window": 8 }), /"attention.sliding_window" = 8/],
])("what nothing reads gets a notice before loading (%#)", async (checkpoint, message) => {
  const notices = [];
  await planRuntime(checkpoint, { heat: "off" }, (notice) => notices.push(notice));
  expect(notices.filter((notice) => notice.includes("may give wrong answers"))).toEqual([
    expect.stringMatching(message),
  ]);
});

test.each([
  [withTensors(FOLDER, "lm_head.bias"), '"lm_head.bias" changes a weight'],
  [withTensors(FOLDER, "model.layers.1.mlp.experts.3.up_proj.weight_zero_point"), "weight_zero_point"],
  [withTensors(GGUF, "blk.0.attn_q.scale"), '"blk.0.attn_q.scale" changes a weight'],
  [withSettings(GGUF, { "prism.hadamard.block_size": 128 }), "its weights are rotated"],
])("what is sure to change the answers is refused (%#)", (checkpoint, message) => {
  expect(() => buildModel(checkpoint)).toThrow(message);
});

test.each([
  withTensors(
    FOLDER,
    "mtp.fc.weight",
    "model.visual.merger.norm.bias",
    "model.layers.4.eh_proj.weight",
    "model.layers.4.enorm.weight",
  ),
  withTensors(FOLDER, "model.layers.0.self_attn.rotary_emb.inv_freq", "model.layers.0.self_attn.k_proj.k_scale"),
  withTensors(GGUF, "v.blk.0.ln1.weight", "mm.0.bias", "blk.0.attn_q.input_scale"),
  withSettings(FOLDER, {
    router_aux_loss_coef: 0.001,
    attention_dropout: 0.1,
    transformers_version: "5",
    use_cache: true,
  }),
  withSettings(FOLDER, { new_feature: false, other: null, sliding_window: 4096, vision_config: { depth: 2 } }),
  withSettings(GGUF, { "quantize.imatrix.file": "a", "general.license": "b", "attention.causal": true }),
])("prediction heads, towers, labels and what is switched off get no notice (%#)", (checkpoint) => {
  expect(buildModel(checkpoint).notices).toEqual([]);
});
