import { resolve } from "node:path";
import type { Prompt } from "../chat/format.js";
import { type Message, toTurns } from "../chat/message.js";
import type { Conversation } from "../engine/prefix/session-file.js";
import { TierwiseError } from "../errors.js";
import { answer, type Part, type Speaker } from "./answer.js";
import {
  type ChatOptions,
  type CompletionOptions,
  checkChatOptions,
  checkCompletionOptions,
} from "./answer-options.js";
import { checkText } from "./validate.js";

/**
 * A conversation that remembers its turns, and can be saved with the model's state. An answer that is stopped or fails
 * is kept as far as it was read; a turn that got no answer at all is forgotten.
 */
export interface Session {
  /** A copy of the conversation so far. It is empty for raw text. */
  readonly messages: Message[];
  /** Adds a user's message, or messages such as the results of tool calls, and answers. */
  chat(content: string | readonly Message[], options?: ChatOptions): AsyncIterable<Part>;
  /** Adds raw text to all the text so far, and continues it. One session cannot both chat and complete. */
  complete(text: string, options?: CompletionOptions): AsyncIterable<Part>;
  /** Writes the session for `Model.loadSession`, replacing any file at `path`. */
  save(path: string): Promise<void>;
}

interface Reply {
  text: string;
  thinking: string;
  calls: NonNullable<Message["tool_calls"]>;
}

export class ModelSession implements Session {
  readonly #speaker: Speaker;
  #messages: Message[];
  #tokens: number[];
  #answering = false;

  constructor(speaker: Speaker, { messages, tokens }: Conversation) {
    // This checks them. A session may start empty, which a prompt may not.
    if (!Array.isArray(messages) || messages.length > 0) toTurns(messages as Message[]);
    this.#speaker = speaker;
    this.#messages = structuredClone(messages as Message[]);
    this.#tokens = tokens;
  }

  get messages(): Message[] {
    return structuredClone(this.#messages);
  }

  async *chat(content: string | readonly Message[], options: ChatOptions = {}): AsyncGenerator<Part> {
    if (Array.isArray(content)) toTurns(content);
    else checkText(content, "A message");
    const checked = checkChatOptions(options);
    if (this.#messages.length === 0 && this.#tokens.length > 0) {
      throw new TierwiseError("This session holds raw text, not a chat. Continue it with --raw, or start another.");
    }
    const added: readonly Message[] = typeof content === "string" ? [{ role: "user", content }] : content;
    const asked = [...this.#messages, ...structuredClone(added)];
    const prompt = this.#speaker.format.prompt(asked, { ...checked, thinking: checked.think });
    yield* this.#turn(prompt, checked, ({ text, thinking, calls }) => {
      const more = { ...(thinking && { reasoning: thinking }), ...(calls.length > 0 && { tool_calls: calls }) };
      this.#messages = [...asked, { role: "assistant", content: text, ...more }];
    });
  }

  async *complete(text: string, options: CompletionOptions = {}): AsyncGenerator<Part> {
    checkText(text, "The text");
    const checked = checkCompletionOptions(options);
    if (this.#messages.length > 0) {
      throw new TierwiseError("This session holds a chat, not raw text. Continue it without --raw, or start another.");
    }
    const { format, tokenizer } = this.#speaker;
    const tokens = this.#tokens.length > 0 ? this.#tokens.concat(tokenizer.encode(text)) : format.raw(text).tokens;
    yield* this.#turn({ tokens, boundaries: [] }, checked);
  }

  async save(path: string): Promise<void> {
    checkText(path, "A session's path");
    const request = { path: resolve(path), messages: this.#messages, tokens: this.#tokens };
    await this.#speaker.engine.call("saveSession", request);
  }

  async *#turn(prompt: Prompt, options: ChatOptions, keep?: (reply: Reply) => void): AsyncGenerator<Part> {
    if (this.#answering) throw new TierwiseError("This session is still answering. Finish or stop that answer first.");
    this.#answering = true;
    const reply: Reply = { text: "", thinking: "", calls: [] };
    const tokens: number[] = [];
    let finish: Part | undefined;
    try {
      for await (const part of answer(this.#speaker, prompt, options, tokens)) {
        if (part.type === "finish") {
          finish = part;
        } else {
          if (part.type === "text" || part.type === "thinking") reply[part.type] += part.text;
          if (part.type === "toolCall") {
            reply.calls.push({
              id: part.id,
              type: "function",
              function: { name: part.name, arguments: part.arguments },
            });
          }
          yield part;
        }
      }
    } finally {
      this.#answering = false;
      if (finish || tokens.length > 0) {
        this.#tokens = prompt.tokens.concat(tokens);
        keep?.(reply);
      }
    }
    // Last, so that whoever sees it finds the turn in the session.
    if (finish) yield finish;
  }
}
