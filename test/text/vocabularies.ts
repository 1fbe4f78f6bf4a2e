import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Checkpoint } from "../../src/formats/checkpoint.js";
import { scratchFolder } from "../support/files.js";

const bare = { name: "tiny", architecture: "llama", tensors: new Map(), fingerprint: "0" };

/** A folder of these files; objects are written as JSON. */
export function folderWith(files, config = {}): Checkpoint {
  const path = scratchFolder();
  for (const [name, content] of Object.entries(files)) {
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(path, name), isRaw ? content : JSON.stringify(content));
  }
  const companion = (name) => (existsSync(join(path, name)) ? join(path, name) : undefined);
  return { ...bare, format: "safetensors", path, config, companion, listLength: () => 0, readList: () => undefined };
}

/** A GGUF with these `tokenizer.ggml.*` keys. */
export function ggufWith(keys, metadata = {}): Checkpoint {
  const prefixed = Object.entries(keys).map(([key, value]) => [`tokenizer.ggml.${key}`, value]);
  const config = { ...Object.fromEntries(prefixed), ...metadata };
  const lists = { listLength: (key) => config[key]?.length ?? 0, readList: (key) => config[key] };
  return { ...bare, ...lists, format: "gguf", path: "/tiny.gguf", config, companion: () => undefined };
}

const BYTES = Array.from({ length: 256 }, (_, byte) => byte);
const UNPRINTABLE = BYTES.filter((byte) => byte <= 32 || (byte >= 127 && byte <= 160) || byte === 173);

/** GPT-2's letter for each byte. */
export const ALPHABET = BYTES.map((byte) =>
  String.fromCharCode(UNPRINTABLE.includes(byte) ? 256 + UNPRINTABLE.indexOf(byte) : byte),
);

/** A `tokenizer.json` in which id n is byte n, then come the merges' results, and then the added tokens. */
export function byteTokenizerJson({ control = [], plain = [], merges = [] } = {}) {
  const tokens = [...ALPHABET, ...merges.map((merge) => merge.replace(" ", ""))];
  return {
    added_tokens: [...control, ...plain].map((content, index) => ({
      id: tokens.length + index,
      content,
      special: control.includes(content),
    })),
    pre_tokenizer: { type: "ByteLevel" },
    model: { type: "BPE", vocab: Object.fromEntries(tokens.map((text, id) => [text, id])), merges },
  };
}

export const tiktokenFile = (words = []) =>
  [...BYTES.map((byte) => Buffer.of(byte)), ...words.map((word) => Buffer.from(word))]
    .map((bytes, rank) => `${bytes.toString("base64")} ${rank}\n`)
    .join("");

export const decode = (tokenizer, ids) => Buffer.concat(ids.map((id) => tokenizer.bytesOf(id))).toString();

/** The text of each token. */
export const spell = (tokenizer, text) => tokenizer.encode(text).map((id) => decode(tokenizer, [id]));
