import type { Prompt } from "../chat/format.js";
import type { Grammar } from "../engine/sampling/constraint-grammar.js";
import type { AnswerPart, TokenPart } from "../library/answer.js";
import type { ChatOptions } from "../library/answer-options.js";
import type { Input } from "../library/text-thread/preparer.js";
import type { HttpError } from "./errors.js";

/** What every dialect's request comes down to. */
export interface ModelRequest {
  /** Each gets an answer, one after another. All are conversations, or none is. */
  inputs: Input[];
  options: ChatOptions;
  stream: boolean;
}

export interface ParsedRequest<Settings = unknown> extends ModelRequest {
  /** What the reply must know of the request. It goes from the text thread to the HTTP thread, so it is plain data. */
  replySettings: Settings;
  /** Whether the reply keeps each answer until all have ended. Only a stream can do without that. */
  keepsAnswers: boolean;
}

/** A request as the text thread leaves it: tokens, in place of text. */
export interface PreparedRequest extends Omit<ParsedRequest, "inputs"> {
  prompts: Prompt[];
  grammar?: Grammar;
  /** What it holds of memory until it has been answered. */
  heldBytes: number;
}

export type Token = TokenPart;
/** A whole call, or more of one. A whole call that has come in pieces adds nothing to them but its end. */
export type ToolCall = Extract<AnswerPart, { type: "toolCall" | "toolCallDelta" }>;
export type Finish = Extract<AnswerPart, { type: "finish" }>;

/** A piece of an answer. `tokens` are those that spell the text, if log probabilities were asked for. */
export type Piece =
  { type: "text"; text: string; tokens: Token[] } | { type: "thinking"; text: string } | ToolCall | Finish;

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

/** One API. `parse` runs in the text thread, and `createReply` in the HTTP thread. */
export interface Dialect<Settings = unknown> {
  /** `modelName` stands in for a request that names no model. */
  parse(json: unknown, modelName: string): ParsedRequest<Settings>;
  createReply(events: Events, settings: Settings): Reply;
}
