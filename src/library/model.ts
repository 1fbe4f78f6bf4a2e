import { resolve } from "node:path";
import type { Message } from "../chat/message.js";
import { checkTokens } from "../engine/runtime/limits.js";
import { withCode } from "../errors.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { decodeTokens } from "../text/stream.js";
import { answer, type Part, publicParts } from "./answer.js";
import {
  type ChatOptions,
  type CompletionOptions,
  checkChatOptions,
  checkCompletionOptions,
} from "./answer-options.js";
import { type EmbedOptions, embedTexts } from "./embed.js";
import { cardNames, ModelHost } from "./host.js";
import { type CheckedLoadOptions, checkLoadOptions, type LoadOptions } from "./load-options.js";
import { locateModel } from "./locate.js";
import { type TextLimits, textLimits } from "./memory.js";
import { plainData } from "./plain-data.js";
import { type LibraryHost, type LibraryInput, prepare } from "./prepare.js";
import { ModelSession, type Session } from "./session.js";
import { chatPrompt, runSchema, runTemplate } from "./text-thread/preparer.js";
import { checkIds, checkText } from "./validate.js";

/** A loaded model. It decodes up to `parallel` answers together, and queues the others. */
export interface Model {
  readonly name: string;
  /** The kernels that run, such as `avx512`. */
  readonly backend: string;
  /** The names of the GPUs that it was loaded on. */
  readonly cards: readonly string[];
  /** The most tokens that a prompt and its answer can have together. */
  readonly context: number;
  /** How many answers are decoded together. */
  readonly parallel: number;
  /** Answers a conversation. What it shares with an earlier one is not computed again. */
  chat(messages: readonly Message[], options?: ChatOptions): AsyncIterable<Part>;
  /** Continues raw text, with no chat template, or exactly these token ids. */
  complete(text: string | readonly number[], options?: CompletionOptions): AsyncIterable<Part>;
  /** A text's embedding, of length 1, or one for each of several texts. */
  embed(text: string, options?: EmbedOptions): Promise<number[]>;
  embed(texts: readonly string[], options?: EmbedOptions): Promise<number[][]>;
  /** The `usage.promptTokens` of this `chat`, even beyond the context. It refuses what `chat` would otherwise refuse. */
  countTokens(messages: readonly Message[], options?: ChatOptions): number;
  /** The ids of exactly this text, with no BOS. */
  tokenize(text: string): number[];
  /** The text of these ids, control tokens included. A part of a character becomes U+FFFD. */
  detokenize(tokens: readonly number[]): string;
  /** Starts a conversation that remembers its turns, perhaps from some messages such as a system prompt. */
  createSession(messages?: readonly Message[]): Session;
  /** Continues a conversation that `Session.save` wrote. */
  loadSession(path: string): Promise<Session>;
  /** Stops any answer and frees the model's memory. An idle model does not keep the process alive. */
  close(): Promise<void>;
}

// A worker needs JavaScript. This path finds it from src/ as well as from dist/.
const TEXT_ENTRY = new URL("../../dist/library/text-thread/entry.js", import.meta.url);

function createModel(host: LibraryHost): Model {
  async function* answerTo(input: LibraryInput, options: ChatOptions): AsyncGenerator<Part> {
    yield* publicParts(answer(...(await prepare(host, input, options)), options));
  }
  function embed(text: string, options?: EmbedOptions): Promise<number[]>;
  function embed(texts: readonly string[], options?: EmbedOptions): Promise<number[][]>;
  async function embed(given: string | readonly string[], options: EmbedOptions = {}): Promise<number[] | number[][]> {
    return Array.isArray(given) ? embedTexts(host, [...given], options) : (await embedTexts(host, [given], options))[0];
  }
  return {
    name: host.name,
    get backend(): string {
      return host.current.loaded.backend;
    },
    get cards(): string[] {
      return cardNames(host.current.loaded);
    },
    get context(): number {
      return host.current.loaded.plan.context;
    },
    get parallel(): number {
      return host.current.loaded.plan.sequences;
    },
    async *chat(messages: readonly Message[], options: ChatOptions = {}): AsyncGenerator<Part> {
      yield* answerTo({ messages }, checkChatOptions(options));
    },
    async *complete(text: string | readonly number[], options: CompletionOptions = {}): AsyncGenerator<Part> {
      if (!Array.isArray(text)) checkText(text, "The text");
      yield* answerTo({ raw: text }, checkCompletionOptions(options));
    },
    embed,
    countTokens(messages: readonly Message[], options: ChatOptions = {}): number {
      const { format, loaded } = host.current;
      const checked = checkChatOptions(options);
      const { bytes } = plainData([messages, checked.tools, checked.schema]);
      const prompt = runTemplate(bytes, () => chatPrompt(format, messages, { ...checked, sight: loaded.sight }));
      // This refuses a schema that cannot be enforced.
      runSchema(bytes, () => format.grammar(prompt, checked));
      return prompt.tokens.length;
    },
    tokenize(text: string): number[] {
      checkText(text, "The text");
      return runTemplate(text.length, () => host.current.tokenizer.encode(text));
    },
    detokenize(tokens: readonly number[]): string {
      const { tokenizer, loaded } = host.current;
      checkIds(tokens);
      checkTokens(tokens, Math.max(tokenizer.size, loaded.facts.vocabulary));
      return decodeTokens(tokenizer, tokens);
    },
    createSession(messages: readonly Message[] = []): Session {
      return new ModelSession(host, { messages, tokens: [] });
    },
    async loadSession(path: string): Promise<Session> {
      checkText(path, "A session's path");
      const { engine } = await host.ready();
      return new ModelSession(host, await engine.call("loadSession", resolve(path)));
    },
    close: (): Promise<void> => host.close(),
  };
}

export async function loadCheckpoint(
  checkpoint: Checkpoint,
  options: CheckedLoadOptions,
  limits: TextLimits = textLimits(options.runtime),
): Promise<Model> {
  return createModel(await ModelHost.load(checkpoint, { ...options, textEntry: TEXT_ENTRY, limits }));
}

/** Loads a `.gguf` file, a model's folder, a name that `tierwise list` shows, or `hf:owner/repo[:QUANT]`. */
export async function loadModel(model: string, options: LoadOptions = {}): Promise<Model> {
  checkText(model, "The model's path or name");
  const checked = checkLoadOptions(options);
  try {
    return await loadCheckpoint(await locateModel(model, checked), checked);
  } catch (error) {
    throw withCode(error, "load_failed");
  }
}
