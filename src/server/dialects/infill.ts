// llama-server's route for editors, such as llama.vim and llama.vscode.
import * as z from "zod/mini";
import { isRecord } from "../../platform/json.js";
import type { HttpError } from "../errors.js";
import type { Dialect, Events, Finish, ParsedRequest, Piece, Reply } from "../request.js";
import { openAiError } from "./error-bodies.js";
import { maybe } from "./fields.js";
import { commonSchema, parseFields } from "./shared-fields.js";

const MAX_FILES = 1024;

const schema = z.extend(commonSchema, {
  input_prefix: z.string(),
  input_suffix: z.string(),
  input_extra: maybe(
    z.array(z.object({ filename: maybe(z.string()), text: z.string() })).check(z.maxLength(MAX_FILES)),
  ),
  prompt: maybe(z.string()),
  response_fields: maybe(z.array(z.string().check(z.maxLength(64))).check(z.maxLength(64))),
});

interface Settings {
  model: string;
  stream: boolean;
  /** The only fields of the result that the client wants. A slash reaches into an object. */
  fields: string[];
}

function timing(name: string, tokens: number, seconds: number): object {
  return {
    [`${name}_n`]: tokens,
    [`${name}_ms`]: 1000 * seconds,
    [`${name}_per_token_ms`]: tokens > 0 ? (1000 * seconds) / tokens : 0,
    [`${name}_per_second`]: seconds > 0 ? tokens / seconds : 0,
  };
}

class InfillReply implements Reply {
  #content = "";
  #result: object = {};

  constructor(
    private readonly events: Events,
    private readonly settings: Settings,
  ) {}

  #finish({ finishReason, stoppedBy, usage }: Finish): void {
    const { promptTokens, cachedTokens, generatedTokens } = usage;
    this.#result = {
      index: 0,
      content: this.#content,
      tokens: [],
      stop: true,
      model: this.settings.model,
      stop_type: finishReason === "length" ? "limit" : stoppedBy === undefined ? "eos" : "word",
      stopping_word: stoppedBy ?? "",
      truncated: false,
      tokens_predicted: generatedTokens,
      tokens_evaluated: promptTokens,
      tokens_cached: promptTokens + Math.max(generatedTokens - 1, 0),
      timings: {
        cache_n: cachedTokens,
        ...timing("prompt", promptTokens - cachedTokens, usage.promptSeconds),
        ...timing("predicted", generatedTokens, usage.decodeSeconds),
      },
    };
  }

  add(piece: Piece): void {
    if (piece.type === "finish") this.#finish(piece);
    if (piece.type !== "text") return;
    if (!this.settings.stream) this.#content += piece.text;
    this.events.send({ index: 0, content: piece.text, tokens: [], stop: false });
  }

  end(): object {
    const { fields } = this.settings;
    const valueAt = (path: string): unknown =>
      path.split("/").reduce((value: unknown, key) => (isRecord(value) ? value[key] : undefined), this.#result);
    const result = fields.length > 0 ? Object.fromEntries(fields.map((path) => [path, valueAt(path)])) : this.#result;
    this.events.send(result);
    return result;
  }

  keepAlive(): void {
    this.events.comment("keep-alive");
  }

  fail(error: HttpError): void {
    this.events.send(openAiError(error));
  }
}

function parseInfill(json: unknown, modelName: string): ParsedRequest<Settings> {
  const [body, shared] = parseFields(schema, json);
  const { input_prefix, input_suffix: suffix, input_extra: files, prompt: start, stream = false } = body;
  return {
    ...shared,
    inputs: [{ infill: { prefix: input_prefix, suffix, start, files, field: "input_suffix" } }],
    stream,
    keepsAnswers: !stream,
    replySettings: { model: body.model ?? modelName, stream, fields: body.response_fields ?? [] },
  };
}

/** `POST /infill` */
export const INFILL: Dialect<Settings> = {
  parse: parseInfill,
  createReply: (events, settings) => new InfillReply(events, settings),
};
