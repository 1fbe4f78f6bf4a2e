// What becomes of each field that OpenAI, Anthropic, llama-server, vLLM and LM Studio define, on every route.
// docs/requests.md lists them for users.
import * as z from "zod/mini";
import type { ChatOptions } from "../../library/answer-options.js";
import type { SteeringRequest } from "../../library/text-thread/steering.js";
import {
  type Asked,
  anthropicFormat,
  biasList,
  reasoningSwitch,
  responseFormat,
  schemaOrText,
  structuredOutputs,
  thinkingSwitch,
  tokenIds,
} from "./field-values.js";
import {
  between,
  effort,
  effortOptions,
  jsonObject,
  reshaped,
  stopStrings,
  templateKwargs,
  wholeBetween,
  wholeOrNone,
} from "./fields.js";

/** `neutral` values ask for nothing, and neither do null and an empty string, list or object. */
export type Rule =
  | { kind: "obeyed"; schema: z.ZodMiniType<Asked> }
  /** A constraint or a limit that the server cannot keep. It gets a 400. */
  | { kind: "refused"; neutral: unknown[]; advice: string; route?: string }
  /** The answer is still of use without it. The log names it once. */
  | { kind: "skipped"; neutral: unknown[] }
  /** It changes no answer here. */
  | { kind: "quiet" };

const obeyed = <Value>(schema: z.ZodMiniType<Value>, read: (value: Value) => Asked): Rule => ({
  kind: "obeyed",
  schema: z.pipe(schema, z.transform(read)),
});
const options = (schema: z.ZodMiniType<ChatOptions>): Rule => obeyed(schema, (given) => ({ options: given }));
const option = <Key extends keyof ChatOptions>(key: Key, schema: z.ZodMiniType<ChatOptions[Key]>): Rule =>
  obeyed(schema, (value) => ({ options: { [key]: value } }));
const steers = <Key extends keyof SteeringRequest>(key: Key, schema: z.ZodMiniType<SteeringRequest[Key]>): Rule =>
  obeyed(schema, (value) => ({ steering: { [key]: value } }));
const refused = (advice: string, ...neutral: unknown[]): Rule => ({ kind: "refused", neutral, advice });
/** Other routes skip it, since the name means nothing there. */
const refusedOn = (route: string, advice: string, ...neutral: unknown[]): Rule => ({
  kind: "refused",
  neutral,
  advice,
  route,
});
const skipped = (...neutral: unknown[]): Rule => ({ kind: "skipped", neutral });
const QUIET: Rule = { kind: "quiet" };

/** llama-server's, for a request without `repeat_last_n`. */
const REPEAT_WINDOW = 64;
const USE_SCHEMA = "Use a JSON schema, which may have a pattern or an enum";
const NOTHING_STORED = "No response is stored, so send the whole conversation";

const penalty = between(0.01, 100);
const schemaOption = obeyed(schemaOrText, (schema) => ({ options: { schema, strict: true } }));

/**
 * Each key lists names with one rule, and a dot reaches into an object. Of two fields for one setting, the later wins.
 * A route's own field of the same name replaces any rule but `obeyed`.
 */
const TABLE: Record<string, Rule> = {
  // Sampling
  temperature: option("temperature", between(0, 100)),
  top_p: option("topP", between(0, 1)),
  top_k: obeyed(wholeBetween(-1), (count) => ({ options: { topK: Math.max(count, 0) } })),
  min_p: option("minP", between(0, 1)),
  // Some clients send 0 for a penalty that is not set.
  repeat_penalty: obeyed(
    reshaped((given) => (given === 0 ? 1 : given), penalty),
    (repetitionPenalty) => ({
      options: { repetitionPenalty },
      steering: repetitionPenalty === 1 ? {} : { repetitionWindow: REPEAT_WINDOW },
    }),
  ),
  repetition_penalty: obeyed(penalty, (repetitionPenalty) => ({
    options: { repetitionPenalty },
    steering: { repetitionWindow: undefined },
  })),
  repeat_last_n: steers("repetitionWindow", wholeOrNone),
  presence_penalty: option("presencePenalty", between(-100, 100)),
  frequency_penalty: option("frequencyPenalty", between(-100, 100)),
  // Clients send 64 bits, and -1 for a random seed.
  seed: obeyed(z.custom<number>(Number.isInteger, "expected a whole number"), (seed) => ({
    options: { seed: seed === -1 ? undefined : seed % 2 ** 52 },
  })),
  logit_bias: steers("biases", biasList),
  allowed_token_ids: steers("allowedTokens", tokenIds),
  "mirostat mirostat_mode dynatemp_range xtc_probability dry_multiplier top_a smoothing_factor": skipped(0),
  "typical_p typ_p tfs_z length_penalty": skipped(1),
  "top_n_sigma adaptive_target": skipped(-1, 0),
  min_keep: skipped(0, 1),
  "samplers logits_processors watermarking": skipped(false),
  // These only tune samplers of the lines above.
  "mirostat_tau mirostat_eta dynatemp_exponent xtc_threshold adaptive_decay early_stopping": QUIET,
  "dry_base dry_allowed_length dry_penalty_last_n dry_sequence_breakers": QUIET,
  use_beam_search: refused("Use n, and choose among the answers", false),
  bad_words: refused("Use logit_bias"),

  // Length
  "num_predict max_new_tokens max_tokens max_output_tokens max_completion_tokens n_predict": option(
    "maxTokens",
    wholeOrNone,
  ),
  min_tokens: steers("minTokens", wholeOrNone),
  ignore_eos: steers("ignoresEnd", z.boolean()),
  "stop stop_sequences": obeyed(stopStrings, (stop) => ({ options: stop.length > 0 ? { stop } : {} })),
  stop_token_ids: steers("stopTokens", tokenIds),
  include_stop_str_in_output: steers("keepsStop", z.boolean()),
  n_indent: steers("leastIndent", wholeBetween(0)),
  t_max_predict_ms: steers("lineDeadlineMs", z.number()),
  "n n_cmpl best_of": refused("Use n on OpenAI's completion routes, or send several requests", 1, 0),
  truncate_prompt_tokens: steers("mostPromptTokens", wholeOrNone),
  repetition_detection: refused("Use max_tokens or a penalty"),
  // The context is never shifted or cut, and no hosted tool runs.
  "n_keep n_discard truncation_side max_tool_calls": QUIET,

  // Constraints
  "response_format text.format": options(responseFormat),
  "output_format output_config.format": options(anthropicFormat),
  "json_schema guided_json": schemaOption,
  structured_outputs: options(structuredOutputs),
  "grammar guided_grammar ebnf guided_regex regex guided_choice structural_tag": refused(USE_SCHEMA),
  "structured_outputs.grammar structured_outputs.regex structured_outputs.choice": refused(USE_SCHEMA),
  "structured_outputs.structural_tag": refused("Use strict tools"),
  "guided_whitespace_pattern structured_outputs.whitespace_pattern": refused("Leave it out"),
  "structured_outputs.disable_any_whitespace": refused("Leave it out", false),
  "structured_outputs.disable_additional_properties": refused("Put additionalProperties into the schema", false),
  "guided_decoding_backend grammar_lazy grammar_triggers preserved_tokens": QUIET,

  // Thinking
  chat_template_kwargs: options(templateKwargs),
  "enable_thinking think thinking": { kind: "obeyed", schema: thinkingSwitch },
  reasoning: { kind: "obeyed", schema: reasoningSwitch },
  "reasoning_effort output_config.effort": obeyed(effort, (level) => ({ options: effortOptions(level) })),
  "thinking_budget thinking_budget_tokens reasoning_budget_tokens thinking_token_budget": steers(
    "thinkingBudget",
    wholeOrNone,
  ),
  include_reasoning: obeyed(z.boolean(), (shows) => ({ steering: shows ? {} : { hidesThinking: true } })),
  reasoning_format: skipped("auto", "deepseek"),
  "reasoning.mode": skipped("standard"),
  "reasoning.context": skipped("auto"),
  "verbosity text.verbosity": skipped("medium"),
  "output_config.task_budget": skipped(),

  // The prompt
  chat_template: refused("The model's own template is used. Send a finished prompt to /v1/completions"),
  documents: obeyed(z.array(jsonObject), (documents) => ({
    options: documents.length > 0 ? { templateVariables: { documents } } : {},
  })),
  add_special_tokens: skipped(false),
  add_generation_prompt: refused("To continue the last message, use continue_final_message", true),
  continue_final_message: refused("Use it on a route that takes messages", false),
  prompt: refusedOn("responses", "Send the prompt as instructions and input"),
  prompt_embeds: refused("Send text or token ids"),
  lora: obeyed(
    z.array(z.object({ scale: z.literal(0, "this server has no adapters. Merge this one into the model") })),
    () => ({}),
  ),
  "previous_response_id conversation previous_input_messages": refusedOn("responses", NOTHING_STORED),
  "thread.previous_message_id": refusedOn("messages", NOTHING_STORED),
  compaction: refusedOn("messages", "Ask the model for a summary in a message"),
  // Claude Code sends this edit, which clears nothing, with every request.
  context_management: skipped({ edits: [{ type: "clear_thinking_20251015", keep: "all" }] }, { edits: [] }),
  "web_search_options mcp_servers container thread": skipped(),
  resumption: skipped({ type: "disabled" }),

  // The reply
  audio: refused("It answers only in text"),
  modalities: refused("It answers only in text", ["text"]),
  moderation: refused("Moderate the text yourself"),
  background: refusedOn("responses", "Ask for a stream instead", false),
  "n_probs logprobs top_logprobs logprob_token_ids post_sampling_probs": skipped(0, false),
  "return_tokens return_token_ids return_tokens_as_token_ids return_prompt_text return_token_offsets": skipped(false),
  "timings_per_token return_progress stream_options.continuous_usage_stats store echo": skipped(false),
  "skip_special_tokens parse_tool_calls": skipped(true),

  // Caching, scheduling and bookkeeping
  cache_prompt: obeyed(z.boolean(), (reuses) => ({ steering: reuses ? {} : { startsAfresh: true } })),
  cache_salt: refused("All clients share one prefix cache"),
  t_max_prompt_ms: skipped(-1, 0),
  "priority routed_experts_prompt_start": skipped(0),
  "cache_control prompt_cache_key prompt_cache_retention prompt_cache_options n_cache_reuse id_slot": QUIET,
  "user metadata client_metadata safety_identifier request_id session_id user_profile_id workspace_id": QUIET,
  "service_tier speed inference_geo billing_policy fallbacks diagnostics server_timeout_minutes betas": QUIET,
  "prediction draft_model speculative ttl keep_alive backend_sampling verbose": QUIET,
  "stream_options stream_interval sse_ping_interval spaces_between_special_tokens output_config text": QUIET,
};

/** By name, in the table's order. */
export const RULES: ReadonlyMap<string, Rule> = new Map(
  Object.entries(TABLE).flatMap(([names, rule]) => names.split(" ").map((name): [string, Rule] => [name, rule])),
);
