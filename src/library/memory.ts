// What answering takes beside the model, and the limits that keep it so. docs/memory.md has the table.
import { COMPILE_BYTES } from "../chat/budget.js";
import type { RuntimeOptions } from "../engine/planning/options.js";
import { CONSTRAINT_BYTES, constraintCacheBytes } from "../engine/sampling/constraint.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { tokenizerBytes } from "../formats/tokenizer/vocabulary.js";
import { MOST_AUTOMATIC_CONTEXT } from "../policy/plan.js";

const MIB = 2 ** 20;

/** Prose takes 4 bytes a token, and indented code up to 8. */
const PROMPT_BYTES_PER_TOKEN = 16;
const LEAST_PROMPT_BYTES = MIB;
const LEAST_INPUT_BYTES = 4 * MIB;

/** The text thread's heap: its code with the work on a prompt of the least limit, or on a schema, and what more takes. */
const HEAP = { leastBytes: 16 * MIB + COMPILE_BYTES, perInputByte: 6, perPromptByte: 40 };
/** The rest of that thread, and the caller's own copy of a prompt. */
const TEXT_THREAD_BYTES = 24 * MIB;

/** The plan is made before the tokenizer is read. The largest vocabularies in use have this many tokens. */
const LARGE_VOCABULARY = 2 ** 18;

/** A token on its way to the reader of an answer, or its text in a reply that is being collected. */
export const ANSWER_TOKEN_BYTES = 160;

/** The same for a token with its log probability and this many alternatives. */
export const ratedTokenBytes = (alternatives: number): number => ANSWER_TOKEN_BYTES + 400 + 16 * alternatives;

export interface TextLimits {
  /** The most text that one prompt may have, as UTF-8. */
  promptBytes: number;
  /** The most that messages, tools and a schema may have together. A template may drop some, such as old reasoning. */
  inputBytes: number;
  heapBytes: number;
}

/** They are known before the model is planned, so an automatic context counts as its largest. */
export function textLimits({ context = MOST_AUTOMATIC_CONTEXT }: RuntimeOptions, leastInputBytes = 0): TextLimits {
  const promptBytes = Math.max(LEAST_PROMPT_BYTES, PROMPT_BYTES_PER_TOKEN * context);
  const inputBytes = Math.max(LEAST_INPUT_BYTES, 2 * promptBytes, leastInputBytes);
  const heapBytes =
    HEAP.leastBytes + HEAP.perInputByte * inputBytes + HEAP.perPromptByte * (promptBytes - LEAST_PROMPT_BYTES);
  return { promptBytes, inputBytes, heapBytes };
}

/** The options, with what the plan must set aside for a model that answers. */
export function withAnswerMemory(
  checkpoint: Checkpoint,
  options: RuntimeOptions,
  limits: TextLimits = textLimits(options),
): RuntimeOptions {
  const vocabularyBytes = tokenizerBytes(checkpoint);
  const textBytes =
    vocabularyBytes > 0
      ? vocabularyBytes + limits.heapBytes + TEXT_THREAD_BYTES + constraintCacheBytes(LARGE_VOCABULARY)
      : 0;
  return {
    ...options,
    reservedBytes: (options.reservedBytes ?? 0) + textBytes,
    answerBytes: { fixed: CONSTRAINT_BYTES, perToken: ANSWER_TOKEN_BYTES },
  };
}
