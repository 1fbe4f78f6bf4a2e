import { randomUUID } from "node:crypto";
import { type ChatFormat, chatFormatOf, type Prompt } from "../../chat/format.js";
import type { Message } from "../../chat/message.js";
import { checkContext, checkPrompt } from "../../engine/runtime/limits.js";
import type { Grammar } from "../../engine/sampling/constraint-grammar.js";
import type { Loaded } from "../../engine/worker/service.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import type { ChatSettings } from "../../formats/tokenizer/chat-settings.js";
import { sum } from "../../numbers.js";
import { withTimeLimit } from "../../platform/time-limit.js";
import { MergingTokenizer, type Vocabulary } from "../../text/tokenizer.js";
import type { ChatOptions } from "../answer-options.js";
import { estimateExcess, oldReasoning, replaceOldReasoning, textsOf } from "./prompt-size.js";

/** A conversation, or raw text or token ids. Raw text may follow earlier tokens. */
export type Input = { messages: readonly Message[] } | { raw: string | readonly number[]; after?: readonly number[] };

/** What the engine needs of a request. */
export interface Prepared {
  prompt: Prompt;
  grammar?: Grammar;
}

/** All that a thread needs to prepare one model's requests. The vocabulary's arrays are shared, not copied. */
export interface TextData {
  name: string;
  vocabulary: Vocabulary;
  settings: ChatSettings;
  promptBytes: number;
}

/** One request's bounds: the model's context and vocabulary, and the request's size, which sets its time limit. */
export interface Bounds {
  model: Pick<Loaded, "plan" | "facts">;
  inputBytes: number;
}

/** Real templates and tokenizers take under a second for a MiB, on a machine that is not busy. */
export const TIME_LIMIT_SECONDS = { least: 10, perMib: 5 };

const secondsFor = (inputBytes: number): number =>
  TIME_LIMIT_SECONDS.least + Math.floor((TIME_LIMIT_SECONDS.perMib * inputBytes) / 2 ** 20);

export const templateFailed = (need: string): TierwiseError =>
  new TierwiseError(
    `The model's chat template or its tokenizer needs ${need} for this prompt, so it may never end. Download the model again, or use another copy of it.`,
    { code: "template_failed" },
  );

/** A chat template and a tokenizer's patterns are programs that come with the model. This runs them under a time limit. */
export function runTemplate<T>(inputBytes: number, work: () => T): T {
  const seconds = secondsFor(inputBytes);
  return withTimeLimit(1000 * seconds, work, () => templateFailed(`more than ${seconds} seconds`));
}

/** Compiles a schema, under the same limit. */
export function runSchema<T>(inputBytes: number, work: () => T): T {
  const seconds = secondsFor(inputBytes);
  const message = `The schemas take more than ${seconds} seconds to compile. Use fewer properties, alternatives or patterns.`;
  return withTimeLimit(1000 * seconds, work, () => new TierwiseError(message, { code: "too_large" }));
}

export const chatPrompt = (format: ChatFormat, messages: readonly Message[], options: ChatOptions): Prompt =>
  format.prompt(messages, { ...options, thinking: options.think });

/** Takes the place of old reasoning that is too long to render. If the template drops that, the prompt is the same. */
const STAND_IN = randomUUID();

/** Shows each text to `check` before it encodes any of it. */
class CheckedTokenizer extends MergingTokenizer {
  check?: (text: string) => void;

  override encodeEscaped(text: string, unescapeText: (text: string) => string): number[] {
    this.check?.(text);
    return super.encodeEscaped(text, unescapeText);
  }
}

/** Turns requests into tokens and grammars, in bounded time and memory. It is for a thread that may be busy for seconds. */
export class Preparer {
  readonly #tokenizer: CheckedTokenizer;
  readonly #format: ChatFormat;
  readonly #promptBytes: number;

  constructor({ name, vocabulary, settings, promptBytes }: TextData) {
    this.#tokenizer = new CheckedTokenizer(vocabulary);
    this.#format = chatFormatOf(name, settings, this.#tokenizer);
    this.#promptBytes = promptBytes;
  }

  /** Refuses a prompt that the model cannot continue. */
  prompt(input: Input, options: ChatOptions, { model, inputBytes }: Bounds): Prompt {
    const prompt = runTemplate(inputBytes, (): Prompt => {
      if ("messages" in input) return this.#chat(input.messages, options, model);
      const { raw, after = [] } = input;
      if (typeof raw !== "string") return { tokens: [...raw], boundaries: [] };
      this.#tokenizer.check = undefined;
      this.#checkSize([raw], model);
      if (after.length === 0) return this.#format.raw(raw);
      return { tokens: after.concat(this.#tokenizer.encode(raw)), boundaries: [] };
    });
    checkPrompt(model, prompt.tokens);
    return prompt;
  }

  grammar(prompt: Prompt, options: ChatOptions, { inputBytes }: Bounds): Grammar | undefined {
    return runSchema(inputBytes, () => this.#format.grammar(prompt, options));
  }

  #chat(messages: readonly Message[], options: ChatOptions, model: Bounds["model"]): Prompt {
    const reasoning = oldReasoning(messages);
    const isTooLong = !this.#fits(reasoning);
    // Only the rendered text shows what a template keeps and adds. An estimate's slices are short, and pass at once.
    this.#tokenizer.check = (text: string): void => {
      // A rendered text is still in pieces, and reading it would join them.
      if (text.length > 2 * this.#promptBytes) throw promptTooLarge("The prompt", this.#promptBytes);
      if (!this.#fits([text])) this.#checkSize([text], model);
      if (isTooLong && text.includes(STAND_IN)) this.#checkSize(reasoning, model);
    };
    this.#checkSize(textsOf(messages, options.tools), model);
    return chatPrompt(this.#format, isTooLong ? replaceOldReasoning(messages, STAND_IN) : messages, options);
  }

  #fits(texts: readonly string[]): boolean {
    return sum(texts.map((text) => Buffer.byteLength(text))) <= this.#promptBytes;
  }

  #checkSize(texts: readonly string[], model: Bounds["model"]): void {
    checkContext(model, estimateExcess(this.#tokenizer, texts, model.plan.context) ?? 0, "The prompt");
    if (!this.#fits(texts)) throw promptTooLarge("The prompt", this.#promptBytes);
  }
}

export const promptTooLarge = (what: string, limitBytes: number): TierwiseError =>
  new TierwiseError(
    `${what} has more than ${formatBytes(limitBytes)} of text, which is the most for this context. Shorten it, or raise --context.`,
    { code: "too_large" },
  );
