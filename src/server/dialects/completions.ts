import * as z from "zod/mini";
import { invalid } from "../errors.js";
import { lazyList, lazyText } from "../lazy-json.js";
import type { Dialect, Events, ParsedRequest, Piece, Token } from "../request.js";
import {
  ChoicesReply,
  type ChoicesSettings,
  choicesOptions,
  choicesSchema,
  choicesSettings,
  finishReason,
  MAX_CHOICES,
} from "./choices.js";
import { maybe, newId, parse, reshaped, unsupported } from "./fields.js";
import { alternatives, finite } from "./openai.js";

/** OpenAI's, for this endpoint alone. */
const DEFAULT_MAX_TOKENS = 16;

const isPrompt = (prompt: unknown): boolean =>
  typeof prompt === "string" || (Array.isArray(prompt) && prompt.every(Number.isInteger));

const schema = z.extend(choicesSchema, {
  prompt: reshaped(
    (prompt) => (isPrompt(prompt) || !Array.isArray(prompt) ? [prompt] : prompt),
    z.array(z.custom<string | number[]>(isPrompt, "expected a string or a list of token ids")),
  ),
  logprobs: maybe(alternatives),
  echo: maybe(z.boolean()),
  suffix: unsupported("Write the model's fill-in-the-middle tokens into the prompt", (suffix) => suffix === ""),
  best_of: unsupported("Use n, and choose among the answers", (count) => count === 1),
});

interface Settings extends ChoicesSettings {
  /** The prompts, if the answers are to begin with them. */
  echoed?: string[];
}

interface Choice {
  text: string;
  /** Each with the offset of its text. */
  tokens: [Token, number][];
  finishReason?: string;
}

class CompletionReply extends ChoicesReply {
  /** `length` is that of the text so far, which a stream does not keep. */
  readonly #choices: (Choice & { length: number })[] = [];

  constructor(
    events: Events,
    protected override readonly settings: Settings,
  ) {
    super(events, settings, { id: newId("cmpl-"), object: "text_completion", chunk: "text_completion" });
  }

  #format({ text, tokens, finishReason }: Choice, index: number): object {
    // Parts of characters all read alike, and the likeliest of them should stand.
    const topOf = ({ top }: Token): object =>
      Object.fromEntries(
        top
          .filter((one, rank) => top.findIndex((other) => other.text === one.text) === rank)
          .map((one) => [one.text, finite(one.logprob)]),
      );
    const logprobs = {
      tokens: lazyList(tokens, ([token]) => token.text),
      token_logprobs: lazyList(tokens, ([token]) => finite(token.logprob)),
      top_logprobs: lazyList(tokens, ([token]) => topOf(token)),
      text_offset: lazyList(tokens, ([, offset]) => offset),
    };
    return {
      index,
      text: lazyText(text),
      logprobs: this.settings.wantsLogprobs ? logprobs : null,
      finish_reason: finishReason ?? null,
    };
  }

  #open(index: number): Choice & { length: number } {
    const { echoed, n } = this.settings;
    const choice = { text: echoed?.[Math.floor(index / n)] ?? "", tokens: [] };
    if (echoed) this.sendChoice(this.#format(choice, index));
    this.#choices[index] = { ...choice, length: choice.text.length };
    return this.#choices[index];
  }

  protected extend(piece: Piece, index: number): void {
    const choice = this.#choices[index] ?? this.#open(index);
    if (piece.type === "text") {
      const tokens = piece.tokens.map((token): [Token, number] => [token, choice.length]);
      choice.length += piece.text.length;
      if (!this.settings.stream) {
        choice.text += piece.text;
        for (const token of tokens) choice.tokens.push(token);
      }
      this.sendChoice(this.#format({ text: piece.text, tokens }, index));
    } else if (piece.type === "finish") {
      choice.finishReason = finishReason(piece);
      this.sendChoice(this.#format({ text: "", tokens: [], finishReason: choice.finishReason }, index));
    }
  }

  protected choices(): object[] {
    return this.#choices.map((choice, index) => this.#format(choice, index));
  }
}

function parseCompletion(json: unknown, modelName: string): ParsedRequest<Settings> {
  const body = parse(schema, json);
  const { prompt, logprobs, n = 1 } = body;
  if (prompt.length * n > MAX_CHOICES) throw invalid("prompt", `a request may ask for ${MAX_CHOICES} answers at most`);
  if (body.echo && (logprobs !== undefined || prompt.some(Array.isArray))) {
    throw invalid("echo", "it takes a prompt in text, and no logprobs. To score a text, use tierwise eval");
  }
  return {
    inputs: prompt.flatMap((raw) => Array(n).fill({ raw })),
    options: { ...choicesOptions(body), maxTokens: body.max_tokens ?? DEFAULT_MAX_TOKENS, logprobs },
    stream: body.stream ?? false,
    keepsAnswers: !body.stream,
    replySettings: {
      ...choicesSettings(body, modelName, logprobs !== undefined),
      echoed: body.echo ? prompt.map(String) : undefined,
    },
  };
}

/** `POST /v1/completions` */
export const COMPLETIONS: Dialect<Settings> = {
  parse: parseCompletion,
  createReply: (events, settings) => new CompletionReply(events, settings),
};
