import { randomUUID } from "node:crypto";
import { type ChatFormat, chatFormatOf, type PictureSettings, type Prompt } from "../../chat/format.js";
import type { Infill } from "../../chat/infill.js";
import type { Message } from "../../chat/message.js";
import { Shield } from "../../chat/shield.js";
import { checkContext, checkPrompt, checkTokens } from "../../engine/runtime/limits.js";
import type { Grammar } from "../../engine/sampling/constraint-grammar.js";
import type { Loaded } from "../../engine/worker/service.js";
import { formatBytes, TierwiseError } from "../../errors.js";
import type { ChatSettings } from "../../formats/tokenizer/chat-settings.js";
import { sum } from "../../numbers.js";
import { withTimeLimit } from "../../platform/time-limit.js";
import { decodeTokens } from "../../text/stream.js";
import { MergingTokenizer, type Vocabulary } from "../../text/tokenizer.js";
import type { ChatOptions } from "../answer-options.js";
import { estimateExcess, oldReasoning, replaceOldReasoning, textsOf } from "./prompt-size.js";
import { type PreparedSteering, prepareSteering, type SteeringRequest } from "./steering.js";

/** A conversation, raw text or token ids, or a gap to fill. Raw text may follow earlier tokens. */
export type Input =
  | ({ messages: readonly Message[] } & Pick<PictureSettings, "pictureFiles">)
  | { raw: string | readonly number[]; after?: readonly number[] }
  | { infill: Infill };

export interface Encoding {
  /** Puts a BOS first, if the model wants one. */
  addsStart?: boolean;
  /** Control tokens in the text stay text. */
  isPlain?: boolean;
}

/** What the engine needs of a request. */
export interface Prepared {
  prompt: Prompt;
  grammar?: Grammar;
  steering?: PreparedSteering;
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
  model: Pick<Loaded, "plan" | "facts" | "sight">;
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

export const chatPrompt = (
  format: ChatFormat,
  messages: readonly Message[],
  options: ChatOptions & PictureSettings,
): Prompt => format.prompt(messages, { ...options, thinking: options.think });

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
      if ("messages" in input)
        return this.#chat(input.messages, { ...options, sight: model.sight, pictureFiles: input.pictureFiles }, model);
      if ("infill" in input) return this.#infill(input.infill, model);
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

  steering(
    request: SteeringRequest,
    { prompt, grammar }: Prepared,
    options: ChatOptions,
    bounds: Bounds,
  ): PreparedSteering {
    const { plan, facts } = bounds.model;
    const { thinkingBudget = Infinity } = request;
    const canRunOut = thinkingBudget < Math.min(options.maxTokens ?? Infinity, plan.context - prompt.tokens.length);
    const setting = {
      format: this.#format,
      prompt,
      vocabulary: facts.vocabulary,
      hasGrammar: grammar !== undefined,
      hasStopStrings: [options.stop ?? []].flat().length > 0,
      encode: (text: string): number[] => this.#encode(text, {}),
    };
    return runTemplate(bounds.inputBytes, () =>
      prepareSteering({ ...request, thinkingBudget: canRunOut ? thinkingBudget : undefined }, setting),
    );
  }

  /** The text may be longer than the context. */
  encode(text: string, encoding: Encoding, { inputBytes }: Bounds): number[] {
    return runTemplate(inputBytes, () => this.#encode(text, encoding));
  }

  decode(tokens: readonly number[], { model }: Bounds): string {
    checkTokens(tokens, model.facts.vocabulary);
    const bytes = tokens.reduce((total: number, token: number): number => total + this.bytesOf(token).length, 0);
    if (bytes > this.#promptBytes) throw promptTooLarge("The list of tokens", this.#promptBytes);
    return decodeTokens(this.#tokenizer, tokens);
  }

  bytesOf(token: number): Uint8Array {
    return this.#tokenizer.bytesOf(token);
  }

  /** The tokens after which the model starts a new text: its BOS, or else an end token. */
  documentStart(): number[] {
    const { tokens } = this.#format.raw("");
    return tokens.length > 0 ? tokens : this.#format.endTokens.slice(0, 1);
  }

  #encode(text: string, { addsStart, isPlain }: Encoding): number[] {
    this.#tokenizer.check = undefined;
    if (!this.#fits([text])) throw promptTooLarge("The text", this.#promptBytes);
    if (!isPlain) return addsStart ? this.#format.raw(text).tokens : this.#tokenizer.encode(text);
    const shield = new Shield(this.#tokenizer, []);
    return (addsStart ? this.#format.raw("").tokens : []).concat(shield.encode(shield.protect(text)));
  }

  #infill(infill: Infill, model: Bounds["model"]): Prompt {
    const { prefix, suffix, start = "", files = [] } = infill;
    this.#tokenizer.check = undefined;
    this.#checkSize(
      [prefix, suffix, start, ...files.map(({ filename = "", text }) => `${filename}\n${text}\n\n`)],
      model,
    );
    return this.#format.infill(infill);
  }

  #chat(messages: readonly Message[], options: ChatOptions & PictureSettings, model: Bounds["model"]): Prompt {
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
