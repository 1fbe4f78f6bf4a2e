import { parseExact, stringifyExact } from "../../chat/exact-json.js";
import type { HttpError } from "../errors.js";
import { lazyList, rawJson } from "../lazy-json.js";
import type { Events, Finish, Piece, Reply, Token, ToolCall } from "../request.js";
import { RESPONSES_TOOLS, type ResponsesToolType } from "./client-tools.js";
import { CustomInput } from "./custom-input.js";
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

const CALL_KINDS = {
  function: { prefix: "fc_", type: "function_call", field: "arguments" },
  custom: { prefix: "ctc_", type: "custom_tool_call", field: "input" },
};

/** The call that is being written. */
interface OpenCall {
  item: Item;
  type: string;
  field: string;
  input?: CustomInput;
}

export class ResponsesReply implements Reply {
  readonly #output: Item[] = [];
  readonly #response: object;
  readonly #callables: Map<string, ResponsesSettings["callables"][number][1]>;
  #sequence = 0;
  #open?: OpenItem;
  #call?: OpenCall;

  constructor(
    private readonly events: Events,
    { echoed, callables }: ResponsesSettings,
  ) {
    const repeated = Object.fromEntries(Object.entries(echoed).map(([key, json]) => [key, rawJson(json)]));
    const settings = { ...repeated, previous_response_id: null, store: false };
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
    this.#abandonCall();
    if (!this.#open) return;
    const { item, part } = this.#open;
    this.#sendWithin(`${part.type}.done`, { content_index: 0, text: part.text, logprobs: part.logprobs });
    this.#sendWithin("content_part.done", { content_index: 0, part });
    this.#endItem(item, status);
    this.#open = undefined;
  }

  #openCall({ id, name: fullName }: ToolCall): OpenCall {
    const { type, name, namespace } = this.#callables.get(fullName) ?? { type: "function", name: fullName };
    const kind = CALL_KINDS[type === "custom" ? type : "function"];
    const item = this.#addItem(kind.prefix, { type: kind.type, call_id: id, name, namespace, [kind.field]: "" });
    this.#call = { item, ...kind, input: type === "custom" ? new CustomInput() : undefined };
    return this.#call;
  }

  /** For a call that was begun and never became whole. */
  #abandonCall(): void {
    if (!this.#call) return;
    const { item, input } = this.#call;
    this.#call = undefined;
    // Agents run a call at its `output_item.done`, whatever its status. Cut JSON does not parse, but cut text would run.
    if (input) item.status = "incomplete";
    else this.#endItem(item, "incomplete");
  }

  /** These items have no events for their parts, so a call is sent once it is whole. */
  #addClientToolCall(type: ResponsesToolType, { id, arguments: json }: ToolCall): void {
    const { idPrefix, toItem } = RESPONSES_TOOLS[type];
    const fields = Object.entries(toItem(parseExact(json) as Record<string, unknown>));
    const exact = Object.fromEntries(fields.map(([key, value]) => [key, rawJson(stringifyExact(value))]));
    this.#endItem(this.#addItem(idPrefix, { type: `${type}_call`, call_id: id, ...exact }), "completed");
  }

  #addCall(piece: ToolCall): void {
    const toolType = this.#callables.get(piece.name)?.type ?? "function";
    if (toolType !== "function" && toolType !== "custom") {
      if (piece.type === "toolCall") this.#addClientToolCall(toolType, piece);
      return;
    }
    const begun = this.#call?.item.call_id === piece.id ? this.#call : undefined;
    const { item, type, field, input } = begun ?? this.#openCall(piece);
    const isWhole = piece.type === "toolCall";
    let delta = begun && isWhole ? "" : piece.arguments;
    if (input) delta = isWhole ? input.finish(piece.arguments) : input.push(piece.arguments);
    item[field] += delta;
    if (delta !== "" || !begun) this.#sendWithin(`${type}_${field}.delta`, { delta });
    if (!isWhole) return;
    this.#sendWithin(`${type}_${field}.done`, { name: item.name, [field]: item[field] });
    this.#endItem(item, "completed");
    this.#call = undefined;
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
    if (piece.type === "toolCall" || piece.type === "toolCallDelta") {
      this.#addCall(piece);
    } else if (piece.type === "finish") {
      this.#finish(piece);
    } else if (piece.type !== "ratedPrompt") {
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
