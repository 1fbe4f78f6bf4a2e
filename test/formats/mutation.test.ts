import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { encodedBytes } from "../../src/quant/encoding.js";
import { folderWith } from "../support/folders.js";
import { ggufBytes } from "../support/gguf.js";
import { safetensorsBytes } from "../support/safetensors.js";

const RUNS = 1000;
const tensors = [
  { name: "a", shape: [2, 4] },
  { name: "b", shape: [8] },
];
const metadata = {
  "general.architecture": "llama",
  "general.alignment": 32,
  "split.count": 1,
  "llama.heads": [[1, 2], [3]],
  "tokenizer.ggml.tokens": ["a", "bc"],
  "tokenizer.ggml.scores": [0.5, 1],
};
const telling = fc.constantFrom(0, 1, 8, 9, 0x7f, 0xff, ...Buffer.from('019-.e"[]{},'));

test.each([
  ["model.gguf", ggufBytes(metadata, tensors)],
  ["model.safetensors", safetensorsBytes(tensors)],
])("a mutated %s is refused clearly, or is sound", (name, original) => {
  const path = join(folderWith({ "config.json": '{"model_type":"llama"}' }), name);
  const place = fc.noBias(fc.nat(original.length - 1));
  const edits = fc.array(fc.tuple(place, fc.oneof(telling, fc.nat(255))), { minLength: 1, maxLength: 4 });
  let opened = 0;
  const property = fc.property(edits, fc.oneof(fc.constant(original.length), place), (changes, size) => {
    const bytes = Buffer.from(original.subarray(0, size));
    for (const [at, value] of changes) bytes[at] = value;
    // Some file systems flush a file that is truncated and rewritten, which is slow.
    rmSync(path, { force: true });
    writeFileSync(path, bytes);
    try {
      const checkpoint = openCheckpoint(path);
      opened++;
      const key = "tokenizer.ggml.tokens";
      expect(checkpoint.readList(key) ?? []).toHaveLength(checkpoint.listLength(key));
      for (const { offset, bytes: length, encoding, shape } of checkpoint.tensors.values()) {
        expect(offset + length).toBeLessThanOrEqual(size);
        expect(length).toBe(
          encodedBytes(
            encoding,
            shape.reduce((a, b) => a * b, 1),
          ),
        );
      }
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
    }
  });
  fc.assert(property, { numRuns: RUNS });
  expect(opened).toBeGreaterThan(0);
  expect(opened).toBeLessThan(RUNS / 2);
});
