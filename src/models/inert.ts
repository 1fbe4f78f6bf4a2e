// Tensors and settings that any model may have, and that do not change what its text model computes. What is inert in
// only one architecture is declared there, with `ignore`.

const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join("|"));
const words = (list: string): string => `^(${list.trim().split(/\s+/).join("|")})$`;

const INERT_TENSORS = anyOf(
  // Prediction heads, and the towers for pictures and sound.
  String.raw`(^|\.)(mtp|visual|(vision|audio)_(tower|model|encoder)|embed_(vision|audio)|(mm|multi_modal)_projector|connector)\.`,
  String.raw`^(v|a|mm|aligner)\.|^image_`,
  // How other engines round activations and the KV cache.
  "[._](input|input_global|activation)_scale$",
  String.raw`\.(q|k|v|kv|prob)_scale$`,
  // Old releases saved RoPE's frequencies, which follow from the settings.
  String.raw`\.rotary_emb\.inv_freq$`,
);

export const isInertTensor = (name: string): boolean => INERT_TENSORS.test(name);

const INERT_SETTINGS = anyOf(
  // Labels, and what the readers of the files and of the tokenizer take care of.
  "^(general|tokenizer|quantize|imatrix|mradermacher|unsloth)[._]",
  "^_",
  "(_version|_token_id|_token_ids|_token_index|dtype)$",
  String.raw`^quantization_config\.(?!transform_config)`,
  words("architectures auto_map model_type text_config generation_config compression_config quantization expert_dtype"),
  // Towers and prediction heads.
  "(^|[._])(vision|visual|audio|image|video|media|mm|clip|mtp|nextn|deepstack)([._]|$)",
  words("language_model_only ignore_index"),
  // Positions along several axes, which are all the same for text.
  String.raw`mrope|^rope\.dimension_sections$`,
  // Training, and how other engines run the model.
  "dropout|pdrop|_loss|jitter|^init|^output_(attentions|hidden_states|router_logits|scores)$|_(tp|pp|ep)_plan$",
  words(`use_cache cache_implementation attn_implementation pretraining_tp ep_size seq_aux gradient_checkpointing
    is_llama_config id2label label2id return_dict tie_encoder_decoder is_decoder torchscript use_bfloat16
    transformers.js_config rope.scaling.finetuned tensor_data_layout`),
  // Defaults for generating, which older versions of transformers saved here.
  words(`do_sample temperature top_k top_p typical_p repetition_penalty length_penalty max_length min_length num_beams
    num_beam_groups num_return_sequences`),
  // What the tensors show, by their shapes or by being there.
  words(`vocab_size tie_word_embeddings attention_bias mlp_bias qkv_bias first_k_dense_replace leading_dense_block_count
    mlp_only_layers mlp_layer_types decoder_sparse_step moe_layer_freq intermediate_size feed_forward_length
    expert_feed_forward_length expert_shared_feed_forward_length head_dim qk_head_dim num_key_value_heads
    attention.head_count_kv attention.key_length attention.value_length attn_output_gate`),
  // What other settings say again, or switch off.
  words(`(rope_scaling|rope_parameters).type full_attention_interval max_window_layers initial_context_length
    ((rope_scaling|rope_parameters).)?original_max_position_embeddings rope.scaling.original_context_length
    model_max_length experts_per_token use_grouped_topk`),
);

/** Settings that are inert with one value, which is what every architecture does unless it reads them. */
const USUAL_VALUES = new Map<string, unknown>([
  ["attention.causal", true],
  ["position_embedding_type", "rope"],
  ["n_group", 1],
  ["topk_group", 1],
  ["expert_group_count", 1],
  ["expert_group_used_count", 1],
  ["routed_scaling_factor", 1],
  ["expert_weights_scale", 1],
  ["scoring_func", "softmax"],
  ["expert_gating_func", 1],
  ["rope.scaling.attn_factor", 1],
]);

const isOff = (value: unknown): boolean => !value || (Array.isArray(value) && value.every(isOff));
const isAllFullAttention = (value: unknown): boolean =>
  Array.isArray(value) && value.every((type: unknown): boolean => type === "full_attention");

export function isInertSetting(name: string, value: unknown): boolean {
  if (USUAL_VALUES.has(name) && value !== null) return value === USUAL_VALUES.get(name) || value === 0;
  return isOff(value) || INERT_SETTINGS.test(name) || (name === "layer_types" && isAllFullAttention(value));
}
