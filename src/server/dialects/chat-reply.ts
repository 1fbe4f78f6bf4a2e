import { lazyList, lazyText } from "../lazy-json.js";
import type { Events, Piece, Token, ToolCall } from "../request.js";
import { ChoicesReply, type ChoicesSettings, finishReason } from "./choices.js";
import { CustomInput } from "./custom-input.js";
import { newId } from "./fields.js";
import { toLogprob } from "./openai.js";

export interface ChatSettings extends ChoicesSettings {
  /** The tools that take free text. */
  customTools: string[];
  /** The request used `functions`, so its one call is a `function_call`. */
  usesFunctions: boolean;
  /** What each answer begins with. */
  echoed: string;
}

interface Choice {
  text: string;
  thinking: string;
  calls: { id: string; function?: object }[];
  /** Reads the last call, if that is of a custom tool. */
  customInput?: CustomInput;
  tokens: Token[];
  finishReason?: string;
}

export class ChatReply extends ChoicesReply {
  readonly #choices: Choice[] = [];

  constructor(
    events: Events,
    protected override readonly settings: ChatSettings,
  ) {
    super(events, settings, { id: newId("chatcmpl-"), object: "chat.completion", chunk: "chat.completion.chunk" });
  }

  #logprobs(tokens: Token[]): object | null {
    return this.settings.wantsLogprobs ? { content: lazyList(tokens, toLogprob), refusal: null } : null;
  }

  #sendDelta(index: number, delta: object, rest: object = {}): void {
    this.sendChoice({ index, delta, logprobs: null, finish_reason: null, ...rest });
  }

  #open(index: number): Choice {
    this.#choices[index] = { text: this.settings.echoed, thinking: "", calls: [], tokens: [] };
    this.#sendDelta(index, { role: "assistant", content: lazyText(this.settings.echoed) });
    return this.#choices[index];
  }

  #extendCalls({ type, id, name, arguments: json }: ToolCall, index: number): void {
    const choice = this.#choices[index];
    const { calls } = choice;
    const isNew = calls.at(-1)?.id !== id;
    const isWhole = type === "toolCall";
    if (isNew) choice.customInput = this.settings.customTools.includes(name) ? new CustomInput() : undefined;
    const { customInput } = choice;
    const input = isWhole ? customInput?.finish(json) : customInput?.push(json);
    if (!isNew && (customInput ? input === "" : isWhole)) return;

    const head = isNew ? { name } : {};
    const body = customInput ? { custom: { ...head, input } } : { function: { ...head, arguments: json } };
    const call = { id, type: customInput ? "custom" : "function", ...body };
    if (isNew) calls.push(call);
    const delta = { index: calls.length - 1, ...(isNew ? call : body) };
    this.#sendDelta(index, this.settings.usesFunctions ? { function_call: body.function } : { tool_calls: [delta] });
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
    } else if (piece.type === "toolCall" || piece.type === "toolCallDelta") {
      this.#extendCalls(piece, index);
    } else if (piece.type === "finish") {
      const isFunctionCall = this.settings.usesFunctions && piece.finishReason === "toolCalls";
      choice.finishReason = isFunctionCall ? "function_call" : finishReason(piece);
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
        ...(calls.length > 0 &&
          (this.settings.usesFunctions ? { function_call: calls[0].function } : { tool_calls: calls })),
      },
      logprobs: this.#logprobs(tokens),
      finish_reason: finishReason,
    }));
  }
}
