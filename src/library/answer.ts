import { randomInt } from "node:crypto";
import { EventEmitter, on } from "node:events";
import type { ChatFormat } from "../chat/format.js";
import type { ReplyPart } from "../chat/reply.js";
import type { Logprobs } from "../engine/sampling/logprobs.js";
import type { Sampling } from "../engine/sampling/sampler.js";
import type { GenerationEvent, GenerationRequest } from "../engine/scheduler/generation.js";
import type { Engine } from "../engine/worker/client.js";
import { LineLimiter } from "../text/line-limits.js";
import type { Tokenizer } from "../text/tokenizer.js";
import type { ChatOptions, CompletionOptions } from "./answer-options.js";
import type { Prepared } from "./text-thread/preparer.js";

export interface Usage {
  promptTokens: number;
  /** Those of the prompt's tokens that were not computed again. */
  cachedTokens: number;
  /** An end token counts. */
  generatedTokens: number;
  /** Guesses at the next tokens that were verified, and those of them that were right. They change no token. */
  draftedTokens: number;
  acceptedTokens: number;
  /** Until the first token. */
  promptSeconds: number;
  /** From the first token to the last. */
  decodeSeconds: number;
}

/** A token with the natural logarithm of its probability, before any penalty, temperature or schema. */
interface RatedToken {
  id: number;
  /** A token may hold a part of a character, which shows here as U+FFFD. `bytes` are exact. */
  text: string;
  bytes: number[];
  logprob: number;
}

/** A piece of an answer. The last is always `finish`. Later versions may add types, so ignore those you do not know. */
export type Part =
  | { type: "text"; text: string }
  | { type: "thinking"; text: string }
  /** With `logprobs`, one for each of the answer's `tokens`, before its text. `top` starts with the likeliest. */
  | ({ type: "token"; top: RatedToken[] } & RatedToken)
  /**
   * More of a long call that is still being written. The pieces with one `id` join to its `arguments`. Act only on the
   * `toolCall` with that id: a call that is cut short or broken gets none.
   */
  | { type: "toolCallDelta"; id: string; name: string; arguments: string }
  /** A whole call of one of the `tools`. `arguments` is a JSON object, as text. */
  | { type: "toolCall"; id: string; name: string; arguments: string }
  | {
      type: "finish";
      /** `stop` for an end token or a stop string; `length` for `maxTokens` or a full context; `toolCalls` for calls. */
      finishReason: "stop" | "length" | "toolCalls";
      /** The stop string that ended the answer, if one did. */
      stoppedBy?: string;
      /** The ids that were generated, without the end token. */
      tokens: number[];
      usage: Usage;
    };

export type TokenPart = Extract<Part, { type: "token" }>;

/** A `Part` as the server takes it: a token is a `RatedPart`, and the last part says more. */
export type AnswerPart =
  | Exclude<Part, { type: "finish" }>
  /** It comes first, where the prompt is rated. The first token's `logprob` is NaN. */
  | { type: "ratedPrompt"; tokens: TokenPart[] }
  | (Extract<Part, { type: "finish" }> & { thinkingTokens: number; hasFilledContext?: boolean });

/** What it takes to answer: the engine, and what this thread needs to read its tokens. */
export interface Answerer {
  engine: Engine;
  tokenizer: Tokenizer;
  format: ChatFormat;
}

/** For what neither the user nor the model's files set. */
const FALLBACK_SAMPLING: Omit<Sampling, "seed" | "repetitionWindow"> = {
  temperature: 0.7,
  topK: 40,
  topP: 0.95,
  minP: 0,
  repetitionPenalty: 1,
  presencePenalty: 0,
  frequencyPenalty: 0,
};

function chooseSampling(format: ChatFormat, options: CompletionOptions): Sampling {
  const sampling = { ...FALLBACK_SAMPLING, ...format.sampling, seed: randomInt(2 ** 32) };
  for (const key of Object.keys(sampling) as (keyof typeof sampling)[]) sampling[key] = options[key] ?? sampling[key];
  return sampling;
}

/** A token's part that spells its tokens only when asked, and so stays small while a reply is collected. */
class RatedPart implements TokenPart {
  readonly type = "token";

  constructor(
    private readonly tokenizer: Tokenizer,
    private readonly logprobs: Logprobs,
  ) {}

  get id(): number {
    return this.logprobs[0];
  }

  get logprob(): number {
    return this.logprobs[1];
  }

  get text(): string {
    return this.#rated(0).text;
  }

  get bytes(): number[] {
    return this.#rated(0).bytes;
  }

  get top(): RatedToken[] {
    return Array.from({ length: this.logprobs.length / 2 - 1 }, (_, rank) => this.#rated(1 + rank));
  }

  #rated(index: number): RatedToken {
    const [id, logprob] = [this.logprobs[2 * index], this.logprobs[2 * index + 1]];
    const bytes = this.tokenizer.bytesOf(id);
    return { id, text: Buffer.from(bytes).toString(), bytes: Array.from(bytes), logprob };
  }
}

/** The parts as the library gives them: plain objects, with only the fields that it promises. */
export async function* publicParts(parts: AsyncIterable<AnswerPart>): AsyncGenerator<Part> {
  for await (const part of parts) {
    if (part.type === "token") {
      const { type, id, text, bytes, logprob, top } = part;
      yield { type, id, text, bytes, logprob, top };
    } else if (part.type === "finish") {
      const { thinkingTokens: _, hasFilledContext: __, ...finish } = part;
      yield finish;
    } else if (part.type !== "ratedPrompt") {
      yield part;
    }
  }
}

/** The worker's events as they come. Leaving the loop stops the worker. */
async function* generate(
  engine: Engine,
  request: GenerationRequest,
  signal: AbortSignal | undefined,
): AsyncGenerator<GenerationEvent> {
  signal?.throwIfAborted();
  const emitter = new EventEmitter();
  const events = on(emitter, "event", { close: ["close"] });
  const stopper = new AbortController();
  const stop = (): void => stopper.abort(signal?.reason);
  signal?.addEventListener("abort", stop);
  const onEvent = (event: GenerationEvent): void => void emitter.emit("event", event);
  const call = engine.call("generate", request, { signal: stopper.signal, onEvent });
  const close = (): void => void emitter.emit("close");
  call.then(close, close);
  try {
    for await (const [event] of events) {
      signal?.throwIfAborted();
      yield event;
    }
    await call;
  } finally {
    signal?.removeEventListener("abort", stop);
    stop();
  }
}

/** `tokens` receives the answer's ids as they are read, so that a caller has them even if it stops early. */
export async function* answer(
  { engine, tokenizer, format }: Answerer,
  { prompt: given, grammar, steering = {} }: Prepared,
  options: ChatOptions,
  tokens: number[] = [],
): AsyncGenerator<AnswerPart> {
  const { stopTokens = [], rules, repetitionWindow, ratesPrompt, startsAfresh } = steering;
  const prompt = { ...given, endTokens: [...(given.endTokens ?? []), ...stopTokens] };
  const endTokens = [...format.endTokens, ...prompt.endTokens];
  const { maxTokens = Infinity, stop = [], logprobs, signal, onProgress } = options;
  const reader = format.reply(prompt, { ...options, stop: [stop].flat() });
  const lines = new LineLimiter(steering);
  const sampling = { ...chooseSampling(format, options), repetitionWindow };
  const request = {
    prompt,
    sampling,
    endTokens,
    maxTokens,
    logprobs,
    grammar,
    steering: rules,
    ratesPrompt,
    startsAfresh,
  };
  const promptTokens = prompt.tokens.length;
  const usage: Usage = {
    promptTokens,
    cachedTokens: 0,
    generatedTokens: 0,
    draftedTokens: 0,
    acceptedTokens: 0,
    promptSeconds: 0,
    decodeSeconds: 0,
  };
  let [thinkingTokens, readTokens] = [0, 0];
  // The reader holds tokens back until it knows what they are, so those since its last part belong to its next.
  const counted = (parts: ReplyPart[]): ReplyPart[] => {
    if (parts[0]?.type === "thinking") thinkingTokens += tokens.length - readTokens;
    if (parts.length > 0) readTokens = tokens.length;
    return parts.flatMap((part): ReplyPart | [] => {
      if (part.type !== "text") return part;
      const text = lines.push(part.text, 1000 * usage.decodeSeconds);
      return text === "" ? [] : { type: "text", text };
    });
  };
  const rated = ratesPrompt ? [new RatedPart(tokenizer, Float64Array.of(prompt.tokens[0], Number.NaN))] : [];
  if (rated.length === promptTokens) yield { type: "ratedPrompt", tokens: rated };

  for await (const event of generate(engine, request, signal)) {
    if (event.type === "start") {
      usage.cachedTokens = event.cachedTokens;
    } else if (event.type === "prompt") {
      onProgress?.({ phase: "prompt", done: event.done, total: event.total });
    } else if (event.type === "promptToken") {
      const count = rated.push(new RatedPart(tokenizer, event.logprobs));
      if (count === promptTokens) yield { type: "ratedPrompt", tokens: rated };
    } else {
      if (usage.generatedTokens++ === 0) usage.promptSeconds = event.seconds;
      usage.decodeSeconds = event.seconds - usage.promptSeconds;
      usage.draftedTokens = event.draftedTokens;
      usage.acceptedTokens = event.acceptedTokens;
      const ended = endTokens.includes(event.token);
      if (!ended) tokens.push(event.token);
      // Scorers drop the last rating, as that of the one token that they asked for. So an end token needs one too.
      if (event.logprobs && (!ended || ratesPrompt)) yield new RatedPart(tokenizer, event.logprobs);
      yield* counted(reader.push(event.token));
      if (reader.isDone || lines.isDone) break;
    }
  }
  yield* counted(reader.finish());
  const { stoppedBy, finishReason } = reader;
  if (steering.keepsStop && stoppedBy !== undefined) yield { type: "text", text: stoppedBy };
  yield {
    type: "finish",
    finishReason,
    ...(stoppedBy !== undefined && { stoppedBy }),
    tokens: [...tokens],
    usage,
    thinkingTokens,
    hasFilledContext: finishReason === "length" && usage.generatedTokens < maxTokens && !lines.isDone,
  };
}
