import { familyRules } from "../../text/families.js";
import { rankByMerges, splitMerge } from "../../text/ranking.js";
import { byteLevelSpelling, sentencePieceSpelling } from "../../text/spelling.js";
import { buildTokenTable } from "../../text/token-table.js";
import type { Vocabulary } from "../../text/tokenizer.js";
import type { Checkpoint } from "../checkpoint.js";
import { addedPieces, PIECE, piecesOfType, sentencePieceVocabulary, spelledPieces } from "./pieces.js";

function readList(checkpoint: Checkpoint, key: string, type: "string"): readonly string[];
function readList(checkpoint: Checkpoint, key: string, type: "number"): readonly number[];
function readList(checkpoint: Checkpoint, key: string, type: string): readonly unknown[] {
  const list = checkpoint.readList(`tokenizer.ggml.${key}`) ?? [];
  if (list.length > 0 && typeof list[0] !== type) throw new Error(`tokenizer.ggml.${key} is not a list of ${type}s`);
  return list;
}

function* readMerges(checkpoint: Checkpoint): Generator<[string, string]> {
  for (const merge of readList(checkpoint, "merges", "string")) yield splitMerge(merge);
}

export function readGgufVocabulary(checkpoint: Checkpoint): Vocabulary {
  const setting = (key: string): unknown => checkpoint.config[`tokenizer.ggml.${key}`];
  const kind = setting("model");
  if (kind !== "llama" && kind !== "gpt2" && kind !== "gemma4")
    throw new Error(`its kind, "${kind}", is not supported`);
  const pieces = {
    texts: readList(checkpoint, "tokens", "string"),
    types: readList(checkpoint, "token_type", "number"),
  };
  const bos = setting("bos_token_id");
  const startToken = typeof bos === "number" ? bos : undefined;

  // Ollama names this kind only as the pre-tokenizer.
  if (kind === "gemma4" || setting("pre") === "gemma4") {
    const spelled = spelledPieces(pieces, false);
    return {
      ...spelled,
      ranking: rankByMerges(spelled.table, sentencePieceSpelling, readMerges(checkpoint)),
      startToken,
    };
  }
  if (kind === "llama") {
    const scores = readList(checkpoint, "scores", "number");
    return { ...sentencePieceVocabulary(pieces, scores, setting("add_space_prefix") !== false), startToken };
  }
  const stated = String(setting("pre") ?? "default");
  // The first GGUFs of Llama 3, which Ollama still serves, are older than this setting.
  const family = stated === "default" && pieces.texts.includes("<|start_header_id|>") ? "llama-bpe" : stated;
  const rules = familyRules(family);
  if (!rules) throw new Error(`its pre-tokenizer, "${family}", is not supported`);
  const table = buildTokenTable(piecesOfType(pieces, PIECE.normal), byteLevelSpelling);
  return {
    ...rules,
    table,
    added: addedPieces(pieces),
    ranking: rankByMerges(table, byteLevelSpelling, readMerges(checkpoint)),
    startToken: rules.addsBos ? startToken : undefined,
  };
}
