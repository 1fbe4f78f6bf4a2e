import { lazyList, lazyText } from "../lazy-json.js";
import type { Events, Piece, Token } from "../request.js";
import { ChoicesReply, type ChoicesSettings, finishReason } from "./choices.js";
import { newId } from "./fields.js";
import { finite } from "./openai.js";

export interface CompletionSettings extends ChoicesSettings {
  /** The prompts, if the answers are to begin with them. */
  echoed?: string[];
}

interface Choice {
  text: string;
  /** Each with the offset of its text. */
  tokens: [Token, number][];
  finishReason?: string;
}

/** Where a prompt's tokens start in its text, which lacks a BOS and the space that SentencePiece puts first. */
function withOffsets(tokens: readonly Token[], text: string): [Token, number][] {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  let offset = 0;
  return tokens.map((token, index): [Token, number] => {
    const start = offset;
    const spelled = decoder.decode(Uint8Array.from(token.bytes), { stream: true });
    const found = [spelled, spelled.replace(/^ /, "")].find((piece) => text.startsWith(piece, start));
    offset = Math.min(start + (found ?? (index === 0 ? "" : spelled)).length, text.length);
    return [token, start];
  });
}

/** Parts of characters all read alike, and the likeliest of them should stand. */
const topOf = ({ top }: Token): object =>
  Object.fromEntries(
    top
      .filter((one, rank) => top.findIndex((other) => other.text === one.text) === rank)
      .map((one) => [one.text, finite(one.logprob)]),
  );

/** Nothing predicts a prompt's first token. */
const isRated = ({ logprob }: Token): boolean => !Number.isNaN(logprob);

export class CompletionReply extends ChoicesReply {
  /** `length` is that of the text so far, which a stream does not keep. */
  readonly #choices: (Choice & { length: number })[] = [];

  constructor(
    events: Events,
    protected override readonly settings: CompletionSettings,
  ) {
    super(events, settings, { id: newId("cmpl-"), object: "text_completion", chunk: "text_completion" });
  }

  #format({ text, tokens, finishReason }: Choice, index: number): object {
    const logprobs = {
      tokens: lazyList(tokens, ([token]) => token.text),
      token_logprobs: lazyList(tokens, ([token]) => (isRated(token) ? finite(token.logprob) : null)),
      top_logprobs: lazyList(tokens, ([token]) => (isRated(token) ? topOf(token) : null)),
      text_offset: lazyList(tokens, ([, offset]) => offset),
    };
    return {
      index,
      text: lazyText(text),
      logprobs: this.settings.wantsLogprobs ? logprobs : null,
      finish_reason: finishReason ?? null,
    };
  }

  #append(index: number, added: Choice): void {
    const choice = this.#choices[index];
    choice.length += added.text.length;
    if (!this.settings.stream) {
      choice.text += added.text;
      for (const token of added.tokens) choice.tokens.push(token);
    }
    this.sendChoice(this.#format(added, index));
  }

  #open(index: number, promptTokens: readonly Token[]): void {
    const text = this.settings.echoed?.[Math.floor(index / this.settings.n)];
    this.#choices[index] = { text: "", tokens: [], length: 0 };
    if (text !== undefined) this.#append(index, { text, tokens: withOffsets(promptTokens, text) });
  }

  protected extend(piece: Piece, index: number): void {
    if (!this.#choices[index]) this.#open(index, piece.type === "ratedPrompt" ? piece.tokens : []);
    const choice = this.#choices[index];
    if (piece.type === "text") {
      this.#append(index, { text: piece.text, tokens: piece.tokens.map((token) => [token, choice.length]) });
    } else if (piece.type === "finish") {
      choice.finishReason = finishReason(piece);
      this.#append(index, { text: "", tokens: [], finishReason: choice.finishReason });
    }
  }

  protected choices(): object[] {
    return this.#choices.map((choice, index) => this.#format(choice, index));
  }
}
