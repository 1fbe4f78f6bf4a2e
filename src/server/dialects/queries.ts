// Routes that need the tokenizer and the template, but not the engine.
import { isUtf8 } from "node:buffer";
import * as z from "zod/mini";
import { isRecord } from "../../platform/json.js";
import { invalid } from "../errors.js";
import type { Query, TextWork } from "../request.js";
import { CHAT } from "./chat-request.js";
import { tokenIds } from "./field-values.js";
import { maybe, parse } from "./fields.js";
import { parseCount } from "./messages-request.js";
import { RESPONSES } from "./responses-request.js";

/** Each piece is an object until the reply is written. */
const MAX_PIECES = 2 ** 16;

/** llama-server's fields, and then vLLM's. */
const tokenizeSchema = z.object({
  content: maybe(z.string()),
  add_special: maybe(z.boolean()),
  parse_special: maybe(z.boolean()),
  with_pieces: maybe(z.boolean()),
  prompt: maybe(z.string()),
  add_special_tokens: maybe(z.boolean()),
  return_token_strs: maybe(z.boolean()),
});

function tokensOf(json: unknown, body: z.output<typeof tokenizeSchema>, work: TextWork): number[] {
  if (isRecord(json) && json.messages) return work.tokensOf(CHAT.parse(json, "", work));
  const { content, prompt, add_special = false, add_special_tokens = true, parse_special = true } = body;
  const text = content ?? prompt;
  if (text === undefined) throw invalid("content", "expected a string here or in prompt, or messages");
  return work.encode(text, {
    addsStart: content === undefined ? add_special_tokens : add_special,
    isPlain: !parse_special,
  });
}

function tokenize(json: unknown, work: TextWork): object {
  const body = parse(tokenizeSchema, json);
  const tokens = tokensOf(json, body, work);
  if ((body.with_pieces || body.return_token_strs) && tokens.length > MAX_PIECES) {
    throw invalid(body.with_pieces ? "with_pieces" : "return_token_strs", `it is for ${MAX_PIECES} tokens at most`);
  }
  const spell = (id: number): Buffer => Buffer.from(work.bytesOf(id));
  const withPiece = (id: number): object => ({ id, piece: isUtf8(spell(id)) ? spell(id).toString() : [...spell(id)] });
  return {
    tokens: body.with_pieces ? tokens.map(withPiece) : tokens,
    count: tokens.length,
    max_model_len: work.context(),
    token_strs: body.return_token_strs ? tokens.map((id) => spell(id).toString()) : undefined,
  };
}

const detokenizeSchema = z.object({ tokens: tokenIds });

/** llama-server's clients read `content`, and vLLM's read `prompt`. */
function detokenize(json: unknown, work: TextWork): object {
  const text = work.decode(parse(detokenizeSchema, json).tokens);
  return { content: text, prompt: text };
}

export const QUERIES: Readonly<Record<string, Query>> = {
  "/v1/messages/count_tokens": (json, work) => ({ input_tokens: work.count(parseCount(json)) }),
  "/v1/responses/input_tokens": (json, work) => ({
    object: "response.input_tokens",
    input_tokens: work.count(RESPONSES.parse(json, "", work)),
  }),
  "/tokenize": tokenize,
  "/detokenize": detokenize,
};
