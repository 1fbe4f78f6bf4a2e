import type { Prompt } from "../chat/format.js";
import type { Grammar } from "../engine/sampling/constraint-grammar.js";
import type { AnswerPart, TokenPart } from "../library/answer.js";
import type { ChatOptions } from "../library/answer-options.js";
import type { Encoding, Input } from "../library/text-thread/preparer.js";
import type { PreparedSteering, SteeringRequest } from "../library/text-thread/steering.js";
import type { HttpError } from "./errors.js";

/** What every dialect's request comes down to. */
export interface ModelRequest {
  /** Each gets an answer, one after another. All are conversations, or none is. */
  inputs: Input[];
  options: ChatOptions;
  steering?: SteeringRequest;
  stream: boolean;
  /** What the request asked for that is not done, for the log. */
  skipped?: string[];
  /** The oldest messages may be dropped to fit the context. */
  truncates?: boolean;
  /** Whether to think where neither the request nor the server's flags say. Without it, the template decides. */
  thinksUnasked?: boolean;
}

export interface ParsedRequest<Settings = unknown> extends ModelRequest {
  /** What the reply must know of the request. It goes from the text thread to the HTTP thread, so it is plain data. */
  replySettings: Settings;
  /** Whether the reply keeps each answer until all have ended. Only a stream can do without that. */
  keepsAnswers: boolean;
}

/** A request as the text thread leaves it: tokens, in place of text. */
export interface PreparedRequest extends Omit<ParsedRequest, "inputs" | "steering"> {
  prompts: Prompt[];
  grammar?: Grammar;
  steering?: PreparedSteering;
  /** What it holds of memory until it has been answered. */
  heldBytes: number;
}

export type Token = TokenPart;
/** A whole call, or more of one. A whole call that has come in pieces adds nothing to them but its end. */
export type ToolCall = Extract<AnswerPart, { type: "toolCall" | "toolCallDelta" }>;
export type Finish = Extract<AnswerPart, { type: "finish" }>;

/** A piece of an answer. `tokens` are those that spell the text, if log probabilities were asked for. */
export type Piece =
  | { type: "text"; text: string; tokens: Token[] }
  | { type: "thinking"; text: string }
  | Extract<AnswerPart, { type: "ratedPrompt" }>
  | ToolCall
  | Finish;

/** Takes a stream's events. Where no stream was asked for it drops them, so one `Reply` serves both ways. */
export interface Events {
  send(data: object | "[DONE]", name?: string): void;
  comment(text: string): void;
}

/** Puts one request's answers into a dialect. */
export interface Reply {
  /** Begins a stream. */
  start?(promptTokens: number): void;
  /** `index` is the prompt's. */
  add(piece: Piece, index: number): void;
  /** Ends the stream, and gives the body for a request that wanted none. */
  end(): object;
  keepAlive(): void;
  /** Ends a stream that has begun. */
  fail(error: HttpError): void;
}

/** The model's tokenizer, within the request's limits. */
export interface Codec {
  encode(text: string, encoding?: Encoding): number[];
  decode(tokens: readonly number[]): string;
  bytesOf(token: number): Uint8Array;
  documentStart(): number[];
}

export interface TextWork extends Codec {
  context(): number;
  /** The tokens of a request's prompt. */
  tokensOf(request: ModelRequest): number[];
  /** Their number, even beyond the context. */
  count(request: ModelRequest): number;
}

/** A route that the text thread answers alone. */
export type Query = (json: unknown, work: TextWork) => object;

/** How a stream's events are written: as server-sent events, or as one line of JSON each. */
export type Framing = "sse" | "ndjson";

/** One API. `parse` runs in the text thread, and `createReply` in the HTTP thread. */
export interface Dialect<Settings = unknown> {
  /** The default is `sse`. */
  readonly framing?: Framing;
  /** `modelName` stands in for a request that names no model. */
  parse(json: unknown, modelName: string, codec: Codec): ParsedRequest<Settings>;
  createReply(events: Events, settings: Settings): Reply;
}
