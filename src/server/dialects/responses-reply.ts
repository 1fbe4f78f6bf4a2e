import type { HttpError } from "../errors.js";
import { lazyList, rawJson } from "../lazy-json.js";
import type { Events, Finish, Piece, Reply, Token, ToolCall } from "../request.js";
import { newId, nowSeconds } from "./fields.js";
import { toLogprob } from "./openai.js";
import type { Callable } from "./responses-tools.js";

export interface ResponsesSettings {
  /** The request's settings that a response repeats, each as JSON. */
  echoed: Record<string, string>;
  /** How the client knows each tool, by the name that the model sees. */
  callables: [string, Pick<Callable, "type" | "name" | "namespace">][];
}

interface Item {
  id: string;
  status: "in_progress" | "completed" | "incomplete";
  [field: string]: unknown;
}

/** The item that is being written, and its one content part. */
interface OpenItem {
  item: Item;
  part: { type: "output_text" | "reasoning_text"; text: string; annotations?: []; logprobs?: object };
  /** Those that `part.logprobs` lists. */
  tokens: Token[];
}

export class ResponsesReply implements Reply {
  readonly #output: Item[] = [];
  readonly #response: object;
  readonly #callables: Map<string, ResponsesSettings["callables"][number][1]>;
  #sequence = 0;
  #open?: OpenItem;

  constructor(
    private readonly events: Events,
    { echoed, callables }: ResponsesSettings,
  ) {
    const repeated = Object.fromEntries(Object.entries(echoed).map(([key, json]) => [key, rawJson(json)]));
    const settings = { ...repeated, previous_response_id: null, store: false, truncation: "disabled" };
    this.#callables = new Map(callables);
    const state = { status: "in_progress", error: null, incomplete_details: null, output: this.#output };
    this.#response = { id: newId("resp_"), object: "response", created_at: nowSeconds(), ...state, ...settings };
  }

  #send(name: string, fields: object): void {
    const type = `response.${name}`;
    this.events.send({ type, sequence_number: this.#sequence++, ...fields }, type);
  }

  #sendState(name: string, changes: object = {}): void {
    this.#send(name, { response: Object.assign(this.#response, changes) });
  }

  /** For an event about the last item's content. */
  #sendWithin(name: string, fields: object): void {
    const index = this.#output.length - 1;
    this.#send(name, { item_id: this.#output[index].id, output_index: index, ...fields });
  }

  #addItem(prefix: string, fields: object): Item {
    this.#closePart("completed");
    const item: Item = { id: newId(prefix), ...fields, status: "in_progress" };
    this.#send("output_item.added", { output_index: this.#output.push(item) - 1, item });
    return item;
  }

  #endItem(item: Item, status: Item["status"]): void {
    item.status = status;
    this.#send("output_item.done", { output_index: this.#output.length - 1, item });
  }

  #openPart(type: OpenItem["part"]["type"]): OpenItem {
    if (this.#open?.part.type === type) return this.#open;
    const tokens: Token[] = [];
    const isText = type === "output_text";
    const part: OpenItem["part"] = isText
      ? { type, text: "", annotations: [], logprobs: lazyList(tokens, toLogprob) }
      : { type, text: "" };
    const item = isText
      ? this.#addItem("msg_", { type: "message", role: "assistant", content: [] })
      : this.#addItem("rs_", { type: "reasoning", summary: [], content: [] });
    item.content = [part];
    this.#sendWithin("content_part.added", { content_index: 0, part });
    this.#open = { item, part, tokens };
    return this.#open;
  }

  #closePart(status: Item["status"]): void {
    if (!this.#open) return;
    const { item, part } = this.#open;
    this.#sendWithin(`${part.type}.done`, { content_index: 0, text: part.text, logprobs: part.logprobs });
    this.#sendWithin("content_part.done", { content_index: 0, part });
    this.#endItem(item, status);
    this.#open = undefined;
  }

  #addCall(call: ToolCall): void {
    const { type, name, namespace } = this.#callables.get(call.name) ?? { ...call, namespace: undefined };
    const [prefix, itemType, field, value] =
      type === "custom"
        ? ["ctc_", "custom_tool_call", "input", String(JSON.parse(call.arguments).input ?? "")]
        : ["fc_", "function_call", "arguments", call.arguments];
    const item = this.#addItem(prefix, { type: itemType, call_id: call.id, name, namespace, [field]: "" });
    item[field] = value;
    this.#sendWithin(`${itemType}_${field}.delta`, { delta: value });
    this.#sendWithin(`${itemType}_${field}.done`, { name, [field]: value });
    this.#endItem(item, "completed");
  }

  #finish({ finishReason, usage: { promptTokens, cachedTokens, generatedTokens }, thinkingTokens }: Finish): void {
    const status = finishReason === "length" ? "incomplete" : "completed";
    // An agent would ask again and again for an answer that has no items.
    if (this.#output.length === 0) this.#openPart("output_text");
    this.#closePart(status);
    const usage = {
      input_tokens: promptTokens,
      input_tokens_details: { cached_tokens: cachedTokens, cache_write_tokens: 0 },
      output_tokens: generatedTokens,
      output_tokens_details: { reasoning_tokens: thinkingTokens },
      total_tokens: promptTokens + generatedTokens,
    };
    const ending =
      status === "completed" ? { completed_at: nowSeconds() } : { incomplete_details: { reason: "max_output_tokens" } };
    this.#sendState(status, { status, usage, ...ending });
  }

  start(): void {
    this.#sendState("created");
    this.#sendState("in_progress");
  }

  add(piece: Piece): void {
    if (piece.type === "toolCall") {
      this.#addCall(piece);
    } else if (piece.type === "finish") {
      this.#finish(piece);
    } else {
      const { part, tokens } = this.#openPart(piece.type === "text" ? "output_text" : "reasoning_text");
      const logprobs = piece.type === "text" ? lazyList(piece.tokens, toLogprob) : undefined;
      part.text += piece.text;
      if (piece.type === "text") for (const token of piece.tokens) tokens.push(token);
      this.#sendWithin(`${part.type}.delta`, { content_index: 0, delta: piece.text, logprobs });
    }
  }

  end(): object {
    return this.#response;
  }

  /** Codex times the gaps between events, and does not see comments. */
  keepAlive(): void {
    this.#sendState("in_progress");
  }

  fail({ status, message }: HttpError): void {
    const error = { code: status === 400 ? "invalid_prompt" : "server_error", message };
    this.#sendState("failed", { status: "failed", error });
  }
}
