import { resolve } from "node:path";
import { type Message, toTurns } from "../chat/message.js";
import { withOpenTurn } from "../chat/prefill.js";
import type { Prompt } from "../chat/prompt.js";
import type { Conversation } from "../engine/prefix/session-file.js";
import { TierwiseError } from "../errors.js";
import { answer, type Part, publicParts } from "./answer.js";
import {
  type ChatOptions,
  type CompletionOptions,
  checkChatOptions,
  checkCompletionOptions,
} from "./answer-options.js";
import { plainData } from "./plain-data.js";
import { type LibraryHost, type LibraryInput, prepare } from "./prepare.js";
import { checkText } from "./validate.js";

/**
 * A conversation that remembers its turns, and can be saved with the model's state. An answer that is stopped or fails
 * is kept as far as it was read; a turn that got no answer at all is forgotten.
 */
export interface Session {
  /** A copy of the conversation so far. It is empty for raw text. */
  readonly messages: Message[];
  /** Adds a user's message, or messages such as the results of tool calls, and answers. With `continueFinalMessage`, an empty list goes on with the last answer. */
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
  readonly #host: LibraryHost;
  #messages: Message[];
  #tokens: number[];
  #pictures: Conversation["pictures"];
  #answering = false;

  constructor(host: LibraryHost, { messages, tokens, pictures }: Conversation) {
    // This checks them. A session may start empty, which a prompt may not.
    if (!Array.isArray(messages) || messages.length > 0) toTurns(messages as Message[]);
    this.#host = host;
    this.#messages = structuredClone(messages as Message[]);
    this.#tokens = tokens;
    this.#pictures = pictures;
  }

  get messages(): Message[] {
    return structuredClone(this.#messages);
  }

  async *chat(content: string | readonly Message[], options: ChatOptions = {}): AsyncGenerator<Part> {
    const checked = checkChatOptions(options);
    if (!Array.isArray(content)) checkText(content, "A message");
    else if (content.length > 0 || !checked.continueFinalMessage) toTurns(content);
    if (this.#messages.length === 0 && this.#tokens.length > 0) {
      throw new TierwiseError("This session holds raw text, not a chat. Continue it with --raw, or start another.");
    }
    const added: readonly Message[] = typeof content === "string" ? [{ role: "user", content }] : content;
    const asked = [...this.#messages, ...plainData(added).value];
    yield* this.#turn({ messages: asked }, checked, (reply) => {
      const [[begun]] = checked.continueFinalMessage ? withOpenTurn(toTurns(asked.splice(-1))) : [[]];
      const [text, thinking] = [(begun?.content ?? "") + reply.text, (begun?.reasoning ?? "") + reply.thinking];
      const { calls } = reply;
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
    yield* this.#turn({ raw: text, after: this.#tokens }, checked);
  }

  async save(path: string): Promise<void> {
    checkText(path, "A session's path");
    const request = { path: resolve(path), messages: this.#messages, tokens: this.#tokens, pictures: this.#pictures };
    const { engine } = await this.#host.ready();
    await engine.call("saveSession", request);
  }

  async *#turn(input: LibraryInput, options: ChatOptions, keep?: (reply: Reply) => void): AsyncGenerator<Part> {
    if (this.#answering) throw new TierwiseError("This session is still answering. Finish or stop that answer first.");
    this.#answering = true;
    const reply: Reply = { text: "", thinking: "", calls: [] };
    const tokens: number[] = [];
    let finish: Part | undefined;
    let prompt: Prompt = { tokens: [], boundaries: [] };
    try {
      const [instance, prepared] = await prepare(this.#host, input, options);
      prompt = prepared.prompt;
      for await (const part of publicParts(answer(instance, prepared, options, tokens))) {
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
        this.#pictures = prompt.pictures?.map(({ start, tokens, hash }) => ({ start, tokens, hash }));
        keep?.(reply);
      }
    }
    // Last, so that whoever sees it finds the turn in the session.
    if (finish) yield finish;
  }
}
