// The limits that docs/architecture.md states, each tried at its edge.
import { truncateSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { readSessionFile } from "../../src/engine/prefix/session-file.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { fileWith, folderWith } from "../support/folders.js";
import { ggufBytes, u32, u64 } from "../support/gguf.js";
import { byteTokenizerJson, folderWith as checkpointWith } from "../text/vocabularies.js";

const nested = (depth) => "[".repeat(depth) + "]".repeat(depth);
const openGguf = (bytes) => openCheckpoint(fileWith("m.gguf", bytes));
const counts = (tensors, keys) => openGguf(Buffer.concat([Buffer.from("GGUF"), u32(3), u64(tensors), u64(keys)]));
const claim = (key, type, ...fields) => openGguf(ggufBytes({ [key]: { type, bytes: Buffer.concat(fields) } }));
const openFolder = (config, weights) =>
  openCheckpoint(folderWith({ "config.json": `{"model_type":"llama"${config}}`, "model.safetensors": weights }));
const withHeader = (json) => Buffer.concat([u64(json.length), Buffer.from(json)]);

const TOKENIZER = byteTokenizerJson();
const readTokenizer = (content) => loadTokenizer(checkpointWith({ "tokenizer.json": content }));

const MODEL = { name: "m", fingerprint: "0" };
const SESSION = { model: MODEL, precision: "high", messages: [], tokens: [], sections: [{ position: 0, bytes: 0 }] };
function readSession(header) {
  const preamble = [Buffer.from("TIERSESS"), u32(1), u32(header.length), u32(crc32(header))];
  return readSessionFile(fileWith("session", Buffer.concat([...preamble, Buffer.from(header)])), MODEL);
}
const withExtra = (object, json) => JSON.stringify({ ...object, extra: 0 }).replace('"extra":0', `"extra":${json}`);

test.each([
  ["tensors", 2 ** 21, (count) => counts(count, 0), /limit is/],
  ["GGUF keys", 2 ** 16, (count) => counts(0, count), /limit is/],
  ["bytes in a name", 4096, (bytes) => claim("a".repeat(bytes), 4, u32(0)), /limit is/],
  ["bytes in a string", 2 ** 26, (bytes) => claim("a", 8, u64(bytes)), /limit is/],
  ["values in an array", 2 ** 20, (length) => claim("a", 9, u32(0), u64(length)), /limit is/],
  ["entries in a list", 2 ** 23, (length) => claim("tokenizer.a", 9, u32(0), u64(length)), /limit is/],
  ["arrays in arrays", 4, (depth) => openGguf(ggufBytes({ a: JSON.parse(nested(depth)) })), /nest more/],
  ["dimensions", 8, (length) => openGguf(ggufBytes({}, [{ name: "a", shape: Array(length).fill(1) }])), /dimensions/],
  ["bytes in a safetensors header", 1e8, (bytes) => openFolder("", u64(bytes)), /not a safetensors file/],
  ["levels of a header", 100, (depth) => openFolder("", withHeader(`{"a":${nested(depth - 1)}}`)), /nests more/],
  ["levels of a config", 100, (depth) => openFolder(`,"a":${nested(depth - 1)}`, ""), /nests more/],
  ["levels of a tokenizer's setting", 100, (depth) => readTokenizer(withExtra(TOKENIZER, nested(depth))), /nests more/],
  [
    "tokens",
    2 ** 21,
    (count) => readTokenizer({ ...TOKENIZER, added_tokens: [{ id: count - 1, content: "a" }] }),
    /id/,
  ],
  ["levels of a session", 500, (depth) => readSession(withExtra(SESSION, nested(depth - 1))), /damaged/],
])("%s are limited to %i", (_, limit, read, refusal) => {
  expect(() => read(limit)).not.toThrow(refusal);
  expect(() => read(limit + 1)).toThrow(refusal);
});

test.each(["tokenizer.json", "tokenizer.model"])("a %s of over 256 MiB is refused unread", (name) => {
  const checkpoint = checkpointWith({ [name]: "" });
  truncateSync(join(checkpoint.path, name), 2 ** 28 + 1);
  expect(() => loadTokenizer(checkpoint)).toThrow(/over 256.0 MiB/);
});

test.each([
  { precision: { toString: null } },
  { trunk: [] },
  { model: { name: { toString: null }, fingerprint: "1" } },
])("a session whose header has a right checksum and %j is damaged", (change) =>
  expect(() => readSession(JSON.stringify({ ...SESSION, ...change }))).toThrow(/damaged/),
);
