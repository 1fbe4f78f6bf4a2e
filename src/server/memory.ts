// What serving adds to the peak RSS, beside the text thread and each running answer (src/library/memory.ts).
import type { Prompt } from "../chat/format.js";
import type { Grammar } from "../engine/sampling/constraint-grammar.js";
import { ANSWER_TOKEN_BYTES, type TextLimits } from "../library/memory.js";
import { sum } from "../numbers.js";

const MIB = 2 ** 20;
/** The HTTP code, and bytes on their way in and out. */
const FIXED_BYTES = 16 * MIB;
export const MAX_CONNECTIONS = 1024;
/** A socket, its parser, and up to 16 KiB of headers that are still arriving. */
const CONNECTION_BYTES = 48 * 2 ** 10;
/** All bodies that are held at one time may take as much as this many of the largest. */
const BODIES_HELD = 2;
/** Waiting requests, as tokens and grammars, may take this many times the text of the largest prompt. */
const PROMPTS_HELD = 16;
/** Enough for 32,768 tokens with 20 alternatives each. A larger --max-body raises it. */
const REPLIES = { leastBytes: 24 * MIB, perBodyByte: 3 };
/** The objects of one request. */
export const REQUEST_BYTES = 2 ** 15;

/** The two pools that requests take their memory from. */
export interface ServerMemory {
  /** For bodies, and for requests that have been prepared. */
  requestBytes: number;
  /** For replies that need more than a plain answer's share: those with log probabilities, or several answers. */
  replyBytes: number;
}

export function serverMemory(maxBodyBytes: number, { promptBytes }: TextLimits): ServerMemory {
  return {
    requestBytes: BODIES_HELD * maxBodyBytes + PROMPTS_HELD * promptBytes,
    replyBytes: Math.max(REPLIES.leastBytes, REPLIES.perBodyByte * maxBodyBytes),
  };
}

/** What the memory plan sets aside. */
export const serverBytes = ({ requestBytes, replyBytes }: ServerMemory): number =>
  FIXED_BYTES + MAX_CONNECTIONS * CONNECTION_BYTES + requestBytes + replyBytes;

/** A plain answer's share of memory, which the plan has for each sequence. */
export const answerShareBytes = (context: number): number => ANSWER_TOKEN_BYTES * context;

/** A token takes 8 bytes. The prompt that is being answered, its pictures and the grammar are in the engine's thread too. */
export function promptsBytes(prompts: readonly Prompt[], grammar?: Grammar): number {
  const lengths = [...new Set(prompts)].map(({ tokens }) => tokens.length);
  const arrays = Object.values(grammar ?? {}).filter(ArrayBuffer.isView);
  const grammarBytes = sum(arrays.map(({ byteLength }) => byteLength));
  const files = new Set(prompts.flatMap(({ pictures = [] }) => pictures.map(({ file }) => file)));
  const pictureBytes = sum(Array.from(files, ({ length }) => length));
  return REQUEST_BYTES + 2 * pictureBytes + 8 * (sum(lengths) + 2 * Math.max(...lengths)) + 2 * grammarBytes;
}
