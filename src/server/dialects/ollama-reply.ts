import type { HttpError } from "../errors.js";
import { lazyList, lazyText, rawJson } from "../lazy-json.js";
import type { Events, Finish, Piece, Reply, Token } from "../request.js";
import { ollamaError } from "./error-bodies.js";
import { toLogprob } from "./openai.js";

export interface OllamaSettings {
  model: string;
  /** /api/chat puts the answer in `message`, and /api/generate beside the other fields. */
  isChat: boolean;
  stream: boolean;
  onlyLoads?: boolean;
}

/** An answer, or one line's share of it. */
interface Content {
  text: string;
  thinking: string;
  calls: object[];
  tokens: Token[];
}

const noContent = (): Content => ({ text: "", thinking: "", calls: [], tokens: [] });
const nanoseconds = (seconds: number): number => Math.round(seconds * 1e9);

/** A stream's lines have the shape of a plain reply. Only the last is `done`, and has the counts. */
export class OllamaReply implements Reply {
  readonly #beganMs = performance.now();
  readonly #kept = noContent();
  #callCount = 0;
  #finish?: Finish;

  constructor(
    private readonly events: Events,
    private readonly settings: OllamaSettings,
  ) {}

  add(piece: Piece): void {
    if (piece.type === "text") {
      this.#extend({ text: piece.text, tokens: piece.tokens });
    } else if (piece.type === "thinking") {
      this.#extend({ thinking: piece.text });
    } else if (piece.type === "toolCall") {
      const call = { index: this.#callCount++, name: piece.name, arguments: rawJson(piece.arguments) };
      this.#extend({ calls: [{ id: piece.id, function: call }] });
    } else if (piece.type === "finish") {
      this.#finish = piece;
    }
  }

  end(): object {
    const { finishReason, usage } = this.#finish as Finish;
    const outcome = this.settings.onlyLoads
      ? { done_reason: "load" }
      : {
          done_reason: finishReason === "length" ? "length" : "stop",
          total_duration: nanoseconds((performance.now() - this.#beganMs) / 1000),
          load_duration: 0,
          prompt_eval_count: usage.promptTokens,
          prompt_eval_duration: nanoseconds(usage.promptSeconds),
          eval_count: usage.generatedTokens,
          eval_duration: nanoseconds(usage.decodeSeconds),
        };
    const last = { ...this.#line(this.#kept), done: true, ...outcome };
    this.events.send(last);
    return last;
  }

  /** Lines of JSON have no comments, and clients refuse an empty line. */
  keepAlive(): void {
    this.events.send(this.#line(noContent()));
  }

  fail(error: HttpError): void {
    this.events.send(ollamaError(error));
  }

  #extend(part: Partial<Content>): void {
    const [added, kept] = [{ ...noContent(), ...part }, this.#kept];
    if (this.settings.stream) {
      this.events.send(this.#line(added));
      return;
    }
    kept.text += added.text;
    kept.thinking += added.thinking;
    kept.calls.push(...added.calls);
    for (const token of added.tokens) kept.tokens.push(token);
  }

  #line({ text, thinking, calls, tokens }: Content): object {
    const { model, isChat } = this.settings;
    const rest = {
      thinking: thinking ? lazyText(thinking) : undefined,
      tool_calls: calls.length > 0 ? calls : undefined,
    };
    const content = lazyText(text);
    return {
      model,
      created_at: new Date().toISOString(),
      ...(isChat ? { message: { role: "assistant", content, ...rest } } : { response: content, ...rest }),
      logprobs: tokens.length > 0 ? lazyList(tokens, toLogprob) : undefined,
      done: false,
    };
  }
}
