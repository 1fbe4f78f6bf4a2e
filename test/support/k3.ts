/** Kimi K3's settings, as far as they differ between the real model and a tiny one. */
export const REAL_K3 = {
  layers: 93,
  hidden: 7168,
  dense: 33792,
  experts: 896,
  perToken: 16,
  width: 3072,
  latent: 3584,
  heads: 96,
  headSize: 128,
  sharedKeySize: 64,
  queryRank: 1536,
  kvRank: 512,
  block: 12,
  vocabulary: 163840,
  context: 2 ** 20,
};

export const TINY_K3 = {
  layers: 5,
  hidden: 96,
  dense: 80,
  experts: 6,
  perToken: 2,
  width: 32,
  latent: 64,
  heads: 3,
  headSize: 20,
  sharedKeySize: 6,
  queryRank: 40,
  kvRank: 24,
  block: 3,
  vocabulary: 50,
  context: 256,
};

export const K3_PREFIX = "language_model.";

const isKda = (size, index) => (index + 1) % 4 !== 0 && index + 1 < size.layers;
const layerIndices = (size) => [...Array(size.layers).keys()];

/** The release's `text_config`. */
export const k3Settings = (size) => ({
  model_type: "kimi_linear",
  hidden_size: size.hidden,
  num_hidden_layers: size.layers,
  max_position_embeddings: size.context,
  vocab_size: size.vocabulary,
  tie_word_embeddings: false,
  rms_norm_eps: 1e-5,
  attn_res_block_size: size.block,
  hidden_act: "situ",
  activation_situ_beta: 4,
  activation_situ_linear_beta: 25,
  first_k_dense_replace: 1,
  intermediate_size: size.dense,
  moe_intermediate_size: size.width,
  routed_expert_hidden_size: size.latent,
  latent_moe_use_norm: true,
  num_experts: size.experts,
  num_experts_per_token: size.perToken,
  num_shared_experts: 2,
  moe_renormalize: true,
  moe_router_activation_func: "sigmoid",
  num_attention_heads: size.heads,
  qk_nope_head_dim: size.headSize,
  qk_rope_head_dim: size.sharedKeySize,
  v_head_dim: size.headSize,
  q_lora_rank: size.queryRank,
  kv_lora_rank: size.kvRank,
  mla_use_nope: true,
  mla_use_output_gate: true,
  linear_attn_config: {
    num_heads: size.heads,
    head_dim: size.headSize,
    short_conv_kernel_size: 4,
    kda_layers: layerIndices(size)
      .filter((index) => isKda(size, index))
      .map((index) => index + 1),
    use_full_rank_gate: true,
    gate_lower_bound: -5,
  },
});

const under = (prefix, tensors) => tensors.map(({ name, shape }) => ({ name: prefix + name, shape }));
const weight = (name, ...shape) => ({ name: `${name}.weight`, shape });

function attentionTensors(size, index) {
  const { hidden, heads, headSize, sharedKeySize, queryRank, kvRank } = size;
  const inner = heads * headSize;
  const own = isKda(size, index)
    ? [
        ...[..."qkv"].flatMap((part) => [weight(`${part}_proj`, inner, hidden), weight(`${part}_conv1d`, inner, 1, 4)]),
        weight("f_a_proj", headSize, hidden),
        weight("f_b_proj", inner, headSize),
        weight("b_proj", heads, hidden),
        weight("o_norm", headSize),
        { name: "A_log", shape: [headSize] },
        { name: "dt_bias", shape: [inner] },
      ]
    : [
        weight("q_a_proj", queryRank, hidden),
        weight("q_a_layernorm", queryRank),
        weight("q_b_proj", heads * (headSize + sharedKeySize), queryRank),
        weight("kv_a_proj_with_mqa", kvRank + sharedKeySize, hidden),
        weight("kv_a_layernorm", kvRank),
        weight("kv_b_proj", 2 * inner, kvRank),
      ];
  return under("self_attn.", [...own, weight("g_proj", inner, hidden), weight("o_proj", hidden, inner)]);
}

function feedForwardTensors({ hidden, dense, experts, width, latent }, index) {
  const mlp = (n) => [weight("gate_proj", n, hidden), weight("up_proj", n, hidden), weight("down_proj", hidden, n)];
  if (index === 0) return under("mlp.", mlp(dense));
  return under("block_sparse_moe.", [
    weight("gate", experts, hidden),
    { name: "gate.e_score_correction_bias", shape: [experts] },
    ...under("shared_experts.", mlp(2 * width)),
    weight("routed_expert_down_proj", latent, hidden),
    weight("routed_expert_norm", latent),
    weight("routed_expert_up_proj", hidden, latent),
  ]);
}

/** The name and shape of every tensor but the routed experts'. */
export function k3Trunk(size) {
  const { hidden, vocabulary } = size;
  const probe = (name) => [weight(`${name}_res_norm`, hidden), weight(`${name}_res_proj`, 1, hidden)];
  const layer = (index) => [
    weight("input_layernorm", hidden),
    weight("post_attention_layernorm", hidden),
    ...["self_attention", "mlp"].flatMap(probe),
    ...attentionTensors(size, index),
    ...feedForwardTensors(size, index),
  ];
  return under(K3_PREFIX, [
    weight("model.embed_tokens", vocabulary, hidden),
    ...layerIndices(size).flatMap((index) => under(`model.layers.${index}.`, layer(index))),
    ...probe("model.output_attn"),
    weight("model.norm", hidden),
    weight("lm_head", vocabulary, hidden),
  ]);
}

export function k3Experts({ layers, experts, width, latent }) {
  const matrices = [weight("w1", width, latent), weight("w3", width, latent), weight("w2", latent, width)];
  return Array.from({ length: (layers - 1) * experts }, (_, i) =>
    under(`${K3_PREFIX}model.layers.${1 + Math.floor(i / experts)}.block_sparse_moe.experts.${i % experts}.`, matrices),
  ).flat();
}
