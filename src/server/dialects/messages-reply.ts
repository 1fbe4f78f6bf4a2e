import type { HttpError } from "../errors.js";
import { rawJson } from "../lazy-json.js";
import type { Events, Finish, Piece, Reply, ToolCall } from "../request.js";
import { anthropicError } from "./error-bodies.js";
import { newId } from "./fields.js";

type Block =
  | { type: "text"; text: string; citations: null }
  | { type: "thinking"; thinking: string; signature: string }
  | { type: "tool_use"; id: string; name: string; input: object; caller: { type: "direct" } };

/** Clients drop thinking that has no signature. Nothing checks it when it comes back. */
const SIGNATURE = "dGllcndpc2U=";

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
  #open?: Block;

  constructor(
    private readonly events: Events,
    model: string,
  ) {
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
      this.#open.signature = SIGNATURE;
      this.#sendDelta({ type: "signature_delta", signature: SIGNATURE });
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

  #finish({ finishReason, stoppedBy, usage: counts, thinkingTokens }: Finish): void {
    // Clients read the first block without looking.
    if (this.#content.length === 0) this.add({ type: "text", text: "", tokens: [] });
    this.#closeBlock();
    const isStopped = finishReason === "stop" && stoppedBy !== undefined;
    const delta = {
      stop_reason: isStopped ? "stop_sequence" : STOP_REASONS[finishReason],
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
      block.thinking += piece.text;
      this.#sendDelta({ type: "thinking_delta", thinking: piece.text });
    } else if (piece.type !== "finish") {
      this.#addCall(piece);
    } else {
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
