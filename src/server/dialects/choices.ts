import * as z from "zod/mini";
import type { HttpError } from "../errors.js";
import type { Events, Finish, Piece, Reply } from "../request.js";
import { openAiError } from "./error-bodies.js";
import { maybe, nowSeconds, wholeBetween } from "./fields.js";
import { commonSchema } from "./shared-fields.js";

// Chat completions and plain completions: a list of choices, streamed in chunks.

export const MAX_CHOICES = 32;

export const choicesSchema = z.extend(commonSchema, {
  n: maybe(wholeBetween(1, MAX_CHOICES)),
  stream_options: maybe(z.object({ include_usage: maybe(z.boolean()) })),
});

type Body = z.output<typeof choicesSchema>;

/** What a reply must know of its request. */
export interface ChoicesSettings {
  model: string;
  n: number;
  stream: boolean;
  includesUsage: boolean;
  wantsLogprobs: boolean;
}

export function choicesSettings(body: Body, modelName: string, wantsLogprobs: boolean): ChoicesSettings {
  const { model = modelName, n = 1, stream = false, stream_options } = body;
  return { model, n, stream, includesUsage: stream_options?.include_usage ?? false, wantsLogprobs };
}

const FINISH_REASONS = { stop: "stop", length: "length", toolCalls: "tool_calls" };

export const finishReason = (finish: Finish): string => FINISH_REASONS[finish.finishReason];

export abstract class ChoicesReply implements Reply {
  readonly #created = nowSeconds();
  readonly #totals = { prompt: 0, cached: 0, generated: 0, thinking: 0 };

  constructor(
    private readonly events: Events,
    protected readonly settings: ChoicesSettings,
    private readonly names: { id: string; object: string; chunk: string },
  ) {}

  /** Takes a piece into the choice at `index`, and calls `sendChoice` with what is new. */
  protected abstract extend(piece: Piece, index: number): void;
  protected abstract choices(): object[];

  #envelope(object: string, choices: object[]): object {
    return { id: this.names.id, object, created: this.#created, model: this.settings.model, choices };
  }

  protected sendChoice(choice: object): void {
    const usage = this.settings.includesUsage ? null : undefined;
    this.events.send({ ...this.#envelope(this.names.chunk, [choice]), usage });
  }

  add(piece: Piece, index: number): void {
    this.extend(piece, index);
    if (piece.type !== "finish") return;
    const totals = this.#totals;
    // A prompt counts once, however many choices it gets.
    if (index % this.settings.n === 0) {
      totals.prompt += piece.usage.promptTokens;
      totals.cached += piece.usage.cachedTokens;
    }
    totals.generated += piece.usage.generatedTokens;
    totals.thinking += piece.thinkingTokens;
  }

  end(): object {
    const { prompt, cached, generated, thinking } = this.#totals;
    const usage = {
      prompt_tokens: prompt,
      completion_tokens: generated,
      total_tokens: prompt + generated,
      prompt_tokens_details: { cached_tokens: cached },
      completion_tokens_details: { reasoning_tokens: thinking },
    };
    if (this.settings.includesUsage) this.events.send({ ...this.#envelope(this.names.chunk, []), usage });
    this.events.send("[DONE]");
    return { ...this.#envelope(this.names.object, this.choices()), usage };
  }

  keepAlive(): void {
    this.events.comment("keep-alive");
  }

  fail(error: HttpError): void {
    this.events.send(openAiError(error));
  }
}
