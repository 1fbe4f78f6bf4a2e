import type { AnswerPart } from "../library/answer.js";
import type { ChatOptions } from "../library/answer-options.js";
import type { Job } from "./model.js";
import type { Piece, Token } from "./request.js";

/** The last of the tokens, as many as it takes to spell the text. Those before them were markup. */
function spelling(tokens: Token[], text: string): Token[] {
  let [first, missingBytes] = [tokens.length, Buffer.byteLength(text)];
  while (first > 0 && missingBytes > 0) missingBytes -= tokens[--first].bytes.length;
  return tokens.slice(first);
}

/** Gives each text its tokens. The APIs have no place for those of thinking and of calls. */
async function* toPieces(parts: AsyncIterable<AnswerPart>): AsyncGenerator<Piece> {
  let tokens: Token[] = [];
  let inText = true;
  for await (const part of parts) {
    if (part.type === "token") {
      tokens.push(part);
      continue;
    }
    if (part.type === "text") {
      yield { ...part, tokens: inText ? tokens : spelling(tokens, part.text) };
    } else if (part.type === "finish") {
      if (inText && tokens.length > 0 && part.stoppedBy === undefined) yield { type: "text", text: "", tokens };
      yield part;
    } else {
      yield part;
    }
    inText = part.type === "text" || part.type === "ratedPrompt";
    tokens = [];
  }
}

/** The answers to the prompts, one after another, each piece with its prompt's index. They start once there is `room`. */
export async function* answerAll(
  { request: { prompts, grammar, steering }, answer }: Job,
  options: ChatOptions,
  room: Promise<void>,
): AsyncGenerator<[piece: Piece, index: number]> {
  await room;
  for (const [index, prompt] of prompts.entries()) {
    // With one seed, every choice for a prompt would be the same.
    const own = options.seed === undefined ? options : { ...options, seed: options.seed + index };
    for await (const piece of toPieces(answer({ prompt, grammar, steering }, own))) {
      if (piece.type !== "thinking" || !steering?.hidesThinking) yield [piece, index];
    }
  }
}
