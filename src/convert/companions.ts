import { statSync } from "node:fs";
import type { Checkpoint } from "../formats/checkpoint.js";
import { metadataOnly } from "../formats/gguf/file.js";
import { METADATA_FILE } from "../formats/packed/pack-manifest.js";
import { MODULES_FILE, POOLING_FILE } from "../platform/file-names.js";
import { readChunks } from "../platform/files.js";
import type { OutputFile } from "./output.js";

/** All that a tokenizer, a chat template, generation settings, picture sizes and pooling are read from, and the model's licence. */
const COMPANIONS = [
  "LICENSE",
  "added_tokens.json",
  "chat.json",
  "chat_template.jinja",
  "chat_template.json",
  "config.json",
  "generation_config.json",
  "preprocessor_config.json",
  "processor_config.json",
  "special_tokens_map.json",
  "specials.json",
  "tiktoken.model",
  "tokenizer.json",
  "tokenizer.model",
  "tokenizer_config.json",
  MODULES_FILE,
  POOLING_FILE,
];

function copyOf(name: string, path: string): OutputFile {
  const bytes = statSync(path).size;
  return { name, bytes, contents: (): Iterable<Uint8Array> => readChunks(path, 0, bytes) };
}

/** What makes a packed model whole, beside its weights. */
export function companionFiles(source: Checkpoint, projector?: string): OutputFile[] {
  if (source.format === "gguf") {
    const metadata = { name: METADATA_FILE, ...metadataOnly(source.companion(METADATA_FILE) ?? source.path) };
    return projector ? [metadata, copyOf("mmproj.gguf", projector)] : [metadata];
  }
  return COMPANIONS.flatMap((name: string): OutputFile[] => {
    const path = source.companion(name);
    return path ? [copyOf(name, path)] : [];
  });
}
