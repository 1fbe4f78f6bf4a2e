import { lazyList, lazyText } from "../lazy-json.js";
import type { Events, Piece, Token, ToolCall } from "../request.js";
import { ChoicesReply, type ChoicesSettings, finishReason } from "./choices.js";
import { newId } from "./fields.js";
import { toLogprob } from "./openai.js";

interface Choice {
  text: string;
  thinking: string;
  calls: { id: string }[];
  tokens: Token[];
  finishReason?: string;
}

export class ChatReply extends ChoicesReply {
  readonly #choices: Choice[] = [];

  constructor(events: Events, settings: ChoicesSettings) {
    super(events, settings, { id: newId("chatcmpl-"), object: "chat.completion", chunk: "chat.completion.chunk" });
  }

  #logprobs(tokens: Token[]): object | null {
    return this.settings.wantsLogprobs ? { content: lazyList(tokens, toLogprob), refusal: null } : null;
  }

  #sendDelta(index: number, delta: object, rest: object = {}): void {
    this.sendChoice({ index, delta, logprobs: null, finish_reason: null, ...rest });
  }

  #open(index: number): Choice {
    this.#choices[index] = { text: "", thinking: "", calls: [], tokens: [] };
    this.#sendDelta(index, { role: "assistant", content: "" });
    return this.#choices[index];
  }

  #extendCalls({ type, id, name, arguments: json }: ToolCall, index: number): void {
    const { calls } = this.#choices[index];
    const send = (call: object): void => this.#sendDelta(index, { tool_calls: [{ index: calls.length - 1, ...call }] });
    if (calls.at(-1)?.id !== id) {
      const call = { id, type: "function", function: { name, arguments: json } };
      calls.push(call);
      send(call);
    } else if (type === "toolCallDelta") {
      send({ function: { arguments: json } });
    }
  }

  start(): void {
    this.#open(0);
  }

  protected extend(piece: Piece, index: number): void {
    const choice = this.#choices[index] ?? this.#open(index);
    const keeps = !this.settings.stream;
    if (piece.type === "text") {
      if (keeps) choice.text += piece.text;
      if (keeps) for (const token of piece.tokens) choice.tokens.push(token);
      this.#sendDelta(index, { content: piece.text }, { logprobs: this.#logprobs(piece.tokens) });
    } else if (piece.type === "thinking") {
      if (keeps) choice.thinking += piece.text;
      this.#sendDelta(index, { reasoning_content: piece.text });
    } else if (piece.type !== "finish") {
      this.#extendCalls(piece, index);
    } else {
      choice.finishReason = finishReason(piece);
      this.#sendDelta(index, {}, { finish_reason: choice.finishReason });
    }
  }

  protected choices(): object[] {
    return this.#choices.map(({ text, thinking, calls, tokens, finishReason }, index) => ({
      index,
      message: {
        role: "assistant",
        content: text === "" && calls.length > 0 ? null : lazyText(text),
        refusal: null,
        reasoning_content: thinking ? lazyText(thinking) : undefined,
        tool_calls: calls.length > 0 ? calls : undefined,
      },
      logprobs: this.#logprobs(tokens),
      finish_reason: finishReason,
    }));
  }
}
