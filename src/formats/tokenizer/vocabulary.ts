import { statSync } from "node:fs";
import { TierwiseError } from "../../errors.js";
import { MergingTokenizer, type Tokenizer, type Vocabulary } from "../../text/tokenizer.js";
import type { Checkpoint } from "../checkpoint.js";
import { readGgufVocabulary } from "./gguf.js";
import { readJsonVocabulary } from "./json.js";
import { readModelVocabulary } from "./model.js";

// Measured peaks, with a margin (docs/internals/text.md).
const BYTES_PER_LIST_ENTRY = 100;
const BYTES_PER_JSON_BYTE = 2;
const BYTES_PER_MODEL_BYTE = 16;

interface Source {
  readonly path: string;
  readonly loadingBytes: number;
  read(): Vocabulary;
}

function findSource(checkpoint: Checkpoint): Source | undefined {
  if (checkpoint.format === "gguf") {
    const tokens = checkpoint.listLength("tokenizer.ggml.tokens");
    const loadingBytes = (tokens + checkpoint.listLength("tokenizer.ggml.merges")) * BYTES_PER_LIST_ENTRY;
    return tokens > 0 ? { path: checkpoint.path, loadingBytes, read: () => readGgufVocabulary(checkpoint) } : undefined;
  }
  const json = checkpoint.companion("tokenizer.json");
  const path = json ?? checkpoint.companion("tiktoken.model") ?? checkpoint.companion("tokenizer.model");
  if (path === undefined) return undefined;
  return {
    path,
    loadingBytes: statSync(path).size * (json ? BYTES_PER_JSON_BYTE : BYTES_PER_MODEL_BYTE),
    read: () => (json ? readJsonVocabulary(path) : readModelVocabulary(path, checkpoint)),
  };
}

export function loadTokenizer(checkpoint: Checkpoint): Tokenizer {
  const source = findSource(checkpoint);
  if (!source) {
    const remedy =
      checkpoint.format === "gguf"
        ? "Use a GGUF that includes its vocabulary."
        : "Put the model's tokenizer.json, tokenizer.model or tiktoken.model beside its weights.";
    throw new TierwiseError(`${checkpoint.name} has no tokenizer. ${remedy}`);
  }
  try {
    return new MergingTokenizer(source.read());
  } catch (cause) {
    const reason = (cause as Error).message;
    if (cause instanceof TierwiseError && reason.includes(checkpoint.path)) throw cause;
    const remedy = "Download it again, or use the model in another format.";
    throw new TierwiseError(`The tokenizer in ${source.path} cannot be used: ${reason}. ${remedy}`, { cause });
  }
}

/** An upper bound on what loading the tokenizer adds to the peak RSS, or 0 if there is none. */
export function tokenizerBytes(checkpoint: Checkpoint): number {
  return findSource(checkpoint)?.loadingBytes ?? 0;
}
