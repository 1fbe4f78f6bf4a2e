import { refusePlaceholder } from "../../platform/file-errors.js";
import { decodeText, readBytes, readText } from "../../platform/files.js";
import { parseJson } from "../../platform/json.js";
import { familyRules } from "../../text/families.js";
import { rankById } from "../../text/ranking.js";
import { base64Spelling } from "../../text/spelling.js";
import { buildTokenTable } from "../../text/token-table.js";
import type { AddedToken, Vocabulary } from "../../text/tokenizer.js";
import type { Checkpoint } from "../checkpoint.js";
import { type AddedTokenEntry, addedTokenOf } from "./json.js";
import { parseSentencePiece } from "./sentencepiece.js";

/** The tag of a SentencePiece model's first field. */
const SENTENCEPIECE_START = 0x0a;

function* readRanks(text: string): Generator<[number, string]> {
  for (const [line] of text.matchAll(/[^\r\n]+/g)) {
    const match = /^([A-Za-z0-9+/]+=*) (\d+)$/.exec(line);
    if (!match) throw new Error(`${JSON.stringify(line.slice(0, 40))} is not a token in base64 and its rank`);
    yield [Number(match[2]), match[1]];
  }
}

/** A tiktoken file does not hold its split pattern. It is Kimi's, unless a `.waste` container's settings say otherwise. */
function tiktokenFamily({ config }: Checkpoint): string {
  if (config.tokenizer_pattern)
    throw new Error(`its split pattern, ${JSON.stringify(config.tokenizer_pattern)}, is not supported`);
  if (config.tokenizer_han_split !== false) return "kimi-k2";
  return config.tokenizer_digit_run === 1 ? "qwen2" : "glm4";
}

function parseTiktoken(text: string, family: string): Vocabulary {
  const table = buildTokenTable(readRanks(text), base64Spelling);
  const rules = familyRules(family);
  if (!rules || table.size === 0) throw new Error("it has no tokens");
  return { ...rules, table, ranking: rankById, added: [] };
}

function readAddedTokens(checkpoint: Checkpoint): AddedToken[] {
  const read = <T>(name: string): T | undefined => {
    const path = checkpoint.companion(name);
    return path === undefined ? undefined : (parseJson(readText(path)) as T);
  };
  const specials = read<{ id: number; text: string }[]>("specials.json");
  if (specials) return specials.map(({ id, text }) => addedTokenOf(id, { content: text, special: true }));
  const config = read<{ added_tokens_decoder?: Record<string, AddedTokenEntry> }>("tokenizer_config.json");
  const described = config?.added_tokens_decoder;
  if (described) return Object.entries(described).map(([id, entry]) => addedTokenOf(Number(id), entry));
  const listed = read<Record<string, number>>("added_tokens.json") ?? {};
  return Object.entries(listed).map(([content, id]) => addedTokenOf(id, { content }));
}

/** Reads a `.model` file, SentencePiece's or tiktoken's, with the added tokens that the files beside it list. */
export function readModelVocabulary(path: string, checkpoint: Checkpoint): Vocabulary {
  const file = readBytes(path);
  refusePlaceholder(file.toString("utf8", 0, 256), path);
  const vocabulary =
    file[0] === SENTENCEPIECE_START
      ? parseSentencePiece(file)
      : parseTiktoken(decodeText(file), tiktokenFamily(checkpoint));
  return { ...vocabulary, added: [...vocabulary.added, ...readAddedTokens(checkpoint)] };
}
