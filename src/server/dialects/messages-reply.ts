import type { HttpError } from "../errors.js";
import { rawJson } from "../lazy-json.js";
import type { Events, Finish, Piece, Reply, ToolCall } from "../request.js";
import { anthropicError } from "./error-bodies.js";
import { newId } from "./fields.js";
import { signatureOf } from "./signature.js";

type Block =
  | { type: "text"; text: string; citations: null }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use"; id: string; name: string; input: object; caller: { type: "direct" } };

export interface MessagesSettings {
  model: string;
  /** Thinking blocks are empty but for their signature. */
  omitsThinking: boolean;
}

const STOP_REASONS = { stop: "end_turn", length: "max_tokens", toolCalls: "tool_use" };

/** For fields that the API always has, and that mean nothing here. */
const nulls = (...names: string[]): object => Object.fromEntries(names.map((name) => [name, null]));

/** Here `input_tokens` are only those that were not cached. */
function toUsage(promptTokens: number, { cachedTokens = 0, generatedTokens = 0, thinkingTokens = 0 } = {}): object {
  return {
    input_tokens: promptTokens - cachedTokens,
    cache_creation_input_tokens: 0,
    cache_read_input_tokens: cachedTokens,
    output_tokens: generatedTokens,
    output_tokens_details: { thinking_tokens: thinkingTokens },
    ...nulls("cache_creation", "inference_geo", "server_tool_use", "service_tier", "speed"),
  };
}

export class MessagesReply implements Reply {
  readonly #content: Block[] = [];
  readonly #message: object;
  readonly #omitsThinking: boolean;
  #open?: Block;
  /** The open block's thinking, where that is omitted. */
  #omitted = "";

  constructor(
    private readonly events: Events,
    { model, omitsThinking }: MessagesSettings,
  ) {
    this.#omitsThinking = omitsThinking;
    const rest = nulls("stop_reason", "stop_sequence", "stop_details", "container", "diagnostics");
    this.#message = { id: newId("msg_"), type: "message", role: "assistant", model, content: this.#content, ...rest };
  }

  #send(type: string, fields: object = {}): void {
    this.events.send({ type, ...fields }, type);
  }

  #sendDelta(delta: object): void {
    this.#send("content_block_delta", { index: this.#content.length - 1, delta });
  }

  #closeBlock(): void {
    if (this.#open?.type === "thinking") {
      this.#open.signature = signatureOf(this.#omitted);
      this.#omitted = "";
      this.#sendDelta({ type: "signature_delta", signature: this.#open.signature });
    }
    if (this.#open) this.#send("content_block_stop", { index: this.#content.length - 1 });
    this.#open = undefined;
  }

  #openBlock<Opened extends Block>(block: Opened): Opened {
    this.#closeBlock();
    this.#send("content_block_start", { index: this.#content.push(block) - 1, content_block: block });
    this.#open = block;
    return block;
  }

  #addCall({ type, id, name, arguments: json }: ToolCall): void {
    const begun = this.#open?.type === "tool_use" && this.#open.id === id ? this.#open : undefined;
    const block = begun ?? this.#openBlock({ type: "tool_use", id, name, input: {}, caller: { type: "direct" } });
    if (!begun || type === "toolCallDelta") this.#sendDelta({ type: "input_json_delta", partial_json: json });
    if (type === "toolCallDelta") return;
    block.input = rawJson(json);
    this.#closeBlock();
  }

  #finish({ finishReason, stoppedBy, usage: counts, thinkingTokens, hasFilledContext }: Finish): void {
    // Clients read the first block without looking.
    if (this.#content.length === 0) this.add({ type: "text", text: "", tokens: [] });
    this.#closeBlock();
    const isStopped = finishReason === "stop" && stoppedBy !== undefined;
    const reason = hasFilledContext ? "model_context_window_exceeded" : STOP_REASONS[finishReason];
    const delta = {
      stop_reason: isStopped ? "stop_sequence" : reason,
      stop_sequence: isStopped ? stoppedBy : null,
      ...nulls("stop_details", "container"),
    };
    const usage = toUsage(counts.promptTokens, { ...counts, thinkingTokens });
    Object.assign(this.#message, delta, { usage });
    this.#send("message_delta", { delta, usage });
  }

  /** What is cached is known only once the answer has its turn, so `message_delta` corrects this usage. */
  start(promptTokens: number): void {
    this.#send("message_start", { message: { ...this.#message, usage: toUsage(promptTokens) } });
  }

  add(piece: Piece): void {
    const open = this.#open;
    if (piece.type === "text") {
      const block = open?.type === "text" ? open : this.#openBlock({ type: "text", text: "", citations: null });
      block.text += piece.text;
      this.#sendDelta({ type: "text_delta", text: piece.text });
    } else if (piece.type === "thinking") {
      const block =
        open?.type === "thinking" ? open : this.#openBlock({ type: "thinking", thinking: "", signature: "" });
      if (this.#omitsThinking) {
        this.#omitted += piece.text;
      } else {
        block.thinking += piece.text;
        this.#sendDelta({ type: "thinking_delta", thinking: piece.text });
      }
    } else if (piece.type === "toolCall" || piece.type === "toolCallDelta") {
      this.#addCall(piece);
    } else if (piece.type === "finish") {
      this.#finish(piece);
    }
  }

  end(): object {
    this.#send("message_stop");
    return this.#message;
  }

  keepAlive(): void {
    this.#send("ping");
  }

  fail(error: HttpError): void {
    this.events.send(anthropicError(error), "error");
  }
}
