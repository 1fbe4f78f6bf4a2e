import { resolve } from "node:path";
import { createChatFormat, type Prompt } from "../chat/format.js";
import type { Message } from "../chat/message.js";
import { Engine } from "../engine/worker/client.js";
import type { Checkpoint } from "../formats/checkpoint.js";
import { loadTokenizer, tokenizerBytes } from "../formats/tokenizer/vocabulary.js";
import { answer, type Part, type Speaker } from "./answer.js";
import {
  type ChatOptions,
  type CompletionOptions,
  checkChatOptions,
  checkCompletionOptions,
} from "./answer-options.js";
import { type CheckedLoadOptions, checkLoadOptions, type LoadOptions, warn } from "./load-options.js";
import { locateModel } from "./locate.js";
import { ModelSession, type Session } from "./session.js";
import { watchModel } from "./status.js";
import { checkText } from "./validate.js";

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
  /** The `usage.promptTokens` of this `chat`, even beyond the context. It refuses what `chat` would otherwise refuse. */
  countTokens(messages: readonly Message[], options?: ChatOptions): number;
  /** The ids of exactly this text, with no BOS. */
  tokenize(text: string): number[];
  /** Starts a conversation that remembers its turns, perhaps from some messages such as a system prompt. */
  createSession(messages?: readonly Message[]): Session;
  /** Continues a conversation that `Session.save` wrote. */
  loadSession(path: string): Promise<Session>;
  /** Stops any answer and frees the model's memory. An idle model does not keep the process alive. */
  close(): Promise<void>;
}

function createModel(name: string, speaker: Speaker): Model {
  const { engine, loaded, tokenizer, format } = speaker;
  const { backend, plan } = loaded;
  const chatPrompt = (messages: readonly Message[], checked: ChatOptions): Prompt =>
    format.prompt(messages, { ...checked, thinking: checked.think });
  const rawPrompt = (text: string | readonly number[]): Prompt => {
    if (Array.isArray(text)) return { tokens: [...text], boundaries: [] };
    checkText(text, "The text");
    return format.raw(text);
  };
  return {
    name,
    backend,
    cards: loaded.gpu.cards.filter(({ usedBytes }): boolean => usedBytes > 0).map(({ name }): string => name),
    context: plan.context,
    parallel: plan.sequences,
    async *chat(messages: readonly Message[], options: ChatOptions = {}): AsyncGenerator<Part> {
      const checked = checkChatOptions(options);
      yield* answer(speaker, chatPrompt(messages, checked), checked);
    },
    async *complete(text: string | readonly number[], options: CompletionOptions = {}): AsyncGenerator<Part> {
      yield* answer(speaker, rawPrompt(text), checkCompletionOptions(options));
    },
    countTokens(messages: readonly Message[], options: ChatOptions = {}): number {
      const checked = checkChatOptions(options);
      const prompt = chatPrompt(messages, checked);
      // This refuses a schema that cannot be enforced.
      format.grammar(prompt, checked);
      return prompt.tokens.length;
    },
    tokenize(text: string): number[] {
      checkText(text, "The text");
      return tokenizer.encode(text);
    },
    createSession(messages: readonly Message[] = []): Session {
      return new ModelSession(speaker, { messages, tokens: [] });
    },
    async loadSession(path: string): Promise<Session> {
      checkText(path, "A session's path");
      return new ModelSession(speaker, await engine.call("loadSession", resolve(path)));
    },
    close: (): Promise<void> => engine.close(),
  };
}

export async function loadCheckpoint(checkpoint: Checkpoint, options: CheckedLoadOptions): Promise<Model> {
  const { runtime, prefixDiskBytes, signal, onProgress, onNotice = warn } = options;
  const request = {
    path: checkpoint.path,
    name: checkpoint.name,
    options: { ...runtime, reservedBytes: (runtime.reservedBytes ?? 0) + tokenizerBytes(checkpoint) },
    prefixDiskBytes,
  };
  const engine = new Engine(onNotice);
  const loadText = async (): Promise<Pick<Speaker, "tokenizer" | "format">> => {
    const tokenizer = loadTokenizer(checkpoint);
    return { tokenizer, format: createChatFormat(checkpoint, tokenizer) };
  };
  try {
    // The worker reads the weights while this thread reads the tokenizer.
    const [loaded, text] = await Promise.all([
      engine.call("load", request, { signal, onEvent: (step) => onProgress?.({ phase: "load", ...step }) }),
      loadText(),
    ]);
    return watchModel(createModel(checkpoint.name, { engine, loaded, ...text }), engine);
  } catch (error) {
    // Closing waits for a load that is under way, and the caller should not have to.
    engine.close().catch(() => {});
    throw error;
  }
}

/** Loads a `.gguf` file, a model's folder, a name that `tierwise list` shows, or `hf:owner/repo[:QUANT]`. */
export async function loadModel(model: string, options: LoadOptions = {}): Promise<Model> {
  checkText(model, "The model's path or name");
  const checked = checkLoadOptions(options);
  return loadCheckpoint(await locateModel(model, checked), checked);
}
