import { compilePattern } from "../../text/patterns.js";
import { rankByMerges, splitMerge } from "../../text/ranking.js";
import { byteLevelSpelling, fallbackByte, sentencePieceSpelling } from "../../text/spelling.js";
import { buildTokenTable } from "../../text/token-table.js";
import type { AddedToken, Vocabulary } from "../../text/tokenizer.js";
import { JsonCursor } from "./scan.js";
import { flattenSteps, normalizerOf, preTokenizerOf, type Step, templateToken, withoutIdleSplits } from "./steps.js";

/** An added token, as `tokenizer.json` and `tokenizer_config.json` describe it. */
export interface AddedTokenEntry {
  content: string;
  special?: boolean;
  lstrip?: boolean;
  rstrip?: boolean;
}

interface TokenizerFile {
  added_tokens?: (AddedTokenEntry & { id: number })[];
  normalizer?: Step | null;
  pre_tokenizer?: Step | null;
  post_processor?: Step | null;
  decoder?: Step | null;
  model?: {
    type?: string;
    vocab?: JsonCursor;
    merges?: JsonCursor;
    unk_token?: string | null;
    byte_fallback?: boolean;
    ignore_merges?: boolean;
    continuing_subword_prefix?: string | null;
    end_of_word_suffix?: string | null;
  };
}

export function addedTokenOf(id: number, { content, special, lstrip, rstrip }: AddedTokenEntry): AddedToken {
  if (typeof content !== "string") throw new Error(`its added token ${id} has no text`);
  return { id, text: content, control: special === true, stripsLeft: lstrip, stripsRight: rstrip };
}

/** Parses all but the two long lists, which stay cursors. */
function readOutline(path: string): TokenizerFile {
  const cursor = JsonCursor.inFile(path);
  const readObject = (readValue: (key: string) => unknown): object =>
    Object.fromEntries(Array.from(cursor.keys(), (key) => [key, readValue(key)]));
  const readModelValue = (key: string): unknown =>
    key === "vocab" || key === "merges" ? cursor.skip() : cursor.value();
  return readObject((key) => (key === "model" ? readObject(readModelValue) : cursor.value()));
}

function* readMerges(cursor: JsonCursor): Generator<[string, string]> {
  for (const _ of cursor.elements()) yield cursor.isAtString ? splitMerge(cursor.string()) : cursor.stringPair();
}

/** Reads Hugging Face's `tokenizer.json`. */
export function readJsonVocabulary(path: string): Vocabulary {
  const file = readOutline(path);
  const { type = "BPE", vocab, merges, ...model } = file.model ?? {};
  if (type !== "BPE") throw new Error(`its kind, "${type}", is not supported`);
  if (!vocab || !merges) throw new Error("it lacks its vocabulary or its merges");
  if (model.continuing_subword_prefix || model.end_of_word_suffix) throw new Error("word affixes are not supported");

  const steps = withoutIdleSplits(flattenSteps(file.pre_tokenizer), flattenSteps(file.normalizer));
  const isByteLevel = [...steps, ...flattenSteps(file.decoder)].some((step) => step.type === "ByteLevel");
  const added = (file.added_tokens ?? []).map((entry) => addedTokenOf(entry.id, entry));
  const controlIds = new Set(added.filter(({ control }) => control).map(({ id }) => id));
  const byteTokens = new Map<number, number>();
  let unknownToken: number | undefined;

  function* ordinaryTokens(cursor: JsonCursor): Generator<[number, string]> {
    for (const text of cursor.keys()) {
      const id = cursor.wholeNumber();
      const byte = model.byte_fallback && !isByteLevel ? fallbackByte(text) : undefined;
      if (text === model.unk_token) unknownToken = id;
      if (byte !== undefined) byteTokens.set(byte, id);
      else if (!controlIds.has(id)) yield [id, text];
    }
  }

  const spelling = isByteLevel ? byteLevelSpelling : sentencePieceSpelling;
  const table = buildTokenTable(ordinaryTokens(vocab), spelling);
  const preTokenizers = steps.map(preTokenizerOf);
  return {
    table,
    ranking: rankByMerges(table, spelling, readMerges(merges)),
    added,
    normalizers: [
      ...flattenSteps(file.normalizer).map(normalizerOf),
      ...preTokenizers.flatMap(({ normalizers }) => normalizers ?? []),
    ],
    patterns: preTokenizers.flatMap(({ pattern }) => pattern ?? []).map(compilePattern),
    wholeWords: model.ignore_merges === true,
    sentencePiece: isByteLevel ? undefined : { byteTokens, unknownToken },
    startToken: templateToken(flattenSteps(file.post_processor), "start"),
    finalToken: templateToken(flattenSteps(file.post_processor), "end"),
  };
}
