import { copyFileSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { openCheckpoint } from "../../src/formats/open.js";
import { fixture, scratchFolder } from "../support/files.js";
import { fileWith, folderWith, LFS_POINTER, WEB_PAGE } from "../support/folders.js";
import { ggufBytes, u32, u64, writeSplitGguf } from "../support/gguf.js";

const LLAMA = { "general.architecture": "llama" };
const tensor = (name, fill = 1) => ({ name, shape: [2, 32], data: new Float32Array(64).fill(fill) });
const open = (bytes) => openCheckpoint(fileWith("m.gguf", bytes));

test("reads a file from llama.cpp's converter", () => {
  const checkpoint = openCheckpoint(fixture("models", "qwen3_moe", "model.gguf"));
  expect(checkpoint).toMatchObject({ format: "gguf", name: "model", architecture: "qwen3moe" });
  expect(checkpoint.config).toMatchObject({ block_count: 4, embedding_length: 64, "tokenizer.ggml.model": "gpt2" });
  expect(checkpoint.tensors.get("token_embd.weight")).toMatchObject({ shape: [384, 64], bytes: 384 * 64 * 2 });
  expect(checkpoint.companion("tokenizer.json")).toBeUndefined();
});

test.each([2, 3])("version %i gives values, and places tensors at the stated alignment", (version) => {
  const values = { flag: true, signed: -3, real: 0.5, small: 7n, large: 2n ** 63n + 1n, nested: [[1, 2], [3]] };
  const bytes = ggufBytes({ ...LLAMA, ...values, "general.alignment": 4096 }, [tensor("a"), tensor("b", 9)], {
    version,
    alignment: 4096,
  });
  const { config, tensors } = open(bytes);
  expect(config).toMatchObject({ ...values, small: 7 });
  expect(tensors.get("b").offset).toBe(8192);
  expect(bytes.readFloatLE(8192)).toBe(9);
});

test("tokenizer lists are read on request, exactly, from a file without tensors", () => {
  const tokens = ["\uFEFF", "語", "", "x".repeat(300_000), ...Array.from({ length: 40_000 }, (_, i) => `t${i}`)];
  const checkpoint = open(ggufBytes({ "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.scores": [-0.5, 2], ...LLAMA }));
  expect(checkpoint.config).toEqual(LLAMA);
  expect(checkpoint.listLength("tokenizer.ggml.tokens")).toBe(tokens.length);
  expect(checkpoint.readList("tokenizer.ggml.tokens")).toEqual(tokens);
  expect(checkpoint.readList("tokenizer.ggml.scores")).toEqual([-0.5, 2]);
  expect(checkpoint.listLength("tokenizer.ggml.merges")).toBe(0);
  expect(checkpoint.readList("tokenizer.ggml.merges")).toBeUndefined();
});

test("a key named __proto__ is only a key", () => {
  const { config } = open(ggufBytes({ ...LLAMA, "llama.__proto__": [1] }));
  expect(Object.getPrototypeOf(config)).toBe(Object.prototype);
  expect(Object.keys(config)).toContain("__proto__");
});

describe("a split model", () => {
  const split = () => writeSplitGguf(join(scratchFolder(), "m"), LLAMA, [[], [tensor("a")], [tensor("b")]]);

  test("opens from any part, or its folder, as the same model as the whole file", () => {
    const paths = split();
    const { fingerprint } = open(ggufBytes(LLAMA, [tensor("a"), tensor("b")]));
    for (const path of [...paths, join(paths[0], "..")]) {
      expect(openCheckpoint(path)).toMatchObject({ path: paths[0], name: "m", fingerprint });
      expect(openCheckpoint(path).tensors.get("b").file).toBe(paths[2]);
    }
  });

  test.each([0, 2])("names absent part %i", (index) => {
    const paths = split();
    rmSync(paths[index]);
    expect(() => openCheckpoint(paths[1])).toThrow(`${paths[index]} is missing`);
    expect(() => openCheckpoint(join(paths[1], ".."))).toThrow(`${paths[index]} is missing`);
  });

  test.skipIf(process.platform === "win32")("finds parts beside a link, not beside its target", () => {
    const snapshot = scratchFolder();
    for (const [index, path] of split().entries()) {
      const blob = join(path, "..", `5af571c${index}`);
      renameSync(path, blob);
      symlinkSync(blob, join(snapshot, basename(path)));
    }
    expect([...openCheckpoint(join(snapshot, "m-00002-of-00003.gguf")).tensors.keys()]).toEqual(["a", "b"]);
  });

  test("refuses a part in the wrong place, or one that was renamed", () => {
    const paths = split();
    copyFileSync(paths[1], paths[2]);
    expect(() => openCheckpoint(paths[0])).toThrow(/00003-of-00003.gguf is damaged.*part 3 of 3/);
    expect(() => open(readFileSync(paths[0]))).toThrow("one of 3 parts");
  });
});

describe("a folder", () => {
  const model = ggufBytes(LLAMA);
  const projector = ggufBytes({ "general.architecture": "clip" });

  test("means its one model, never a projector", () => {
    const folder = folderWith({ "mmproj-F16.gguf": projector, "a.gguf": projector, "._z.gguf": "", "z.gguf": model });
    expect(openCheckpoint(folder).name).toBe("z");
  });

  test("knows side files by their prefix alone", () => {
    const folder = folderWith({ "mtp-z.gguf": model, "eagle3-z.gguf": model, "z-MTP-IQ4_XS.gguf": model });
    expect(openCheckpoint(folder).name).toBe("z-MTP-IQ4_XS");
  });

  test.each([
    [{ "mtp-z.gguf": model }, "mtp-z.gguf is only a prediction head"],
    [{ "a.gguf": model, "b.gguf": model }, "a.gguf, b.gguf"],
    [{ "mmproj-F16.gguf": projector }, "vision projector"],
    [{}, "holds no model"],
  ])("is refused when that is unclear (%#)", (files, message) => {
    expect(() => openCheckpoint(folderWith(files))).toThrow(message);
  });
});

test("a file that lacks its last 100 bytes is refused with both sizes", () => {
  const bytes = ggufBytes(LLAMA, [tensor("a")]);
  expect(() => open(bytes.subarray(0, -100))).toThrow(
    `incomplete: it has ${bytes.length - 100} of the ${bytes.length}`,
  );
});

test("a file cut at any byte is incomplete", () => {
  const bytes = ggufBytes({ ...LLAMA, "tokenizer.ggml.tokens": ["a"] }, [{ name: "a", shape: [8] }]);
  for (let size = 0; size < bytes.length; size++) expect(() => open(bytes.subarray(0, size))).toThrow("incomplete");
});

const start = (tensors, keys) => Buffer.concat([Buffer.from("GGUF"), u32(3), u64(tensors), u64(keys)]);
const hugeArray = { type: 9, bytes: Buffer.concat([u32(8), u64(2 ** 40)]) };
const withTensors = (...tensors) => ggufBytes(LLAMA, tensors);

test.each([
  ["an LFS pointer", LFS_POINTER, /Git LFS pointer.*Download the real file/],
  ["a web page", WEB_PAGE, /saved web page.*Download the real file/],
  ["a zip archive", "PK\x03\x04 archive", "not a GGUF"],
  ["a projector", ggufBytes({ "general.architecture": "clip" }), "vision projector"],
  ["an adapter", ggufBytes({ ...LLAMA, "general.type": "adapter" }), "LoRA adapter"],
  ["a newer version", ggufBytes(LLAMA, [], { version: 4 }), "version 4, which is unsupported"],
  ["a big-endian file", ggufBytes(LLAMA, [], { version: 3 << 24 }), "big-endian"],
  ["no architecture", ggufBytes({}), "no general.architecture"],
  ["2^60 tensors", start(2 ** 60, 0), "claims 1152921504606846976 tensors"],
  ["2^60 keys", start(0, 2 ** 60), "metadata keys"],
  ["a huge string", ggufBytes({ a: { type: 8, bytes: u64(2 ** 40) } }), "bytes in a string"],
  ["a huge array", ggufBytes({ a: hugeArray }), "values in an array"],
  ["a huge list", ggufBytes({ "tokenizer.ggml.tokens": hugeArray }), "entries in a tokenizer list"],
  ["deep nesting", ggufBytes({ a: [[[[[1]]]]] }), "nest more than 4"],
  ["an unknown value type", ggufBytes({ a: { type: 13, bytes: u32(0) } }), "type 13"],
  ["an alignment of 0", ggufBytes({ ...LLAMA, "general.alignment": 0 }), "power of two"],
  ["type 250", withTensors({ ...tensor("odd"), type: 250 }), /"odd" .* type 250, which is unsupported/],
  ["TQ1_0", withTensors({ ...tensor("a"), type: 34 }), "type TQ1_0 (number 34, from llama.cpp), which is unsupported"],
  ["IQ4_K", withTensors({ ...tensor("a"), type: 139 }), "type IQ4_K (number 139, from ik_llama.cpp)"],
  ["type 4 outside Ollama's gpt-oss", withTensors({ ...tensor("a"), type: 4 }), "type Q4_2"],
  ["a partial block", withTensors({ ...tensor("a"), type: 12 }), "not whole Q4_K blocks"],
  ["an overflowing shape", withTensors({ ...tensor("a"), shape: [2 ** 32, 2 ** 32] }), "impossible shape"],
  ["an overflowing offset", withTensors({ ...tensor("a"), offset: 2 ** 63 }), "impossible offset"],
  ["an unaligned offset", withTensors({ ...tensor("a"), offset: 4 }), "not aligned"],
  ["an overlap", withTensors(tensor("a"), { ...tensor("b"), offset: 32 }), '"b" overlaps'],
  ["a repeated tensor", withTensors(tensor("a\x1b"), tensor("a\x1b")), '"a?" is already in'],
])("refuses %s", (_, bytes, message) => {
  expect(() => open(bytes)).toThrow(message);
});

test.each(["m.gguf.part1of2", "m.gguf.part2of2", "m.gguf", ""])("pieces must be joined, says %j", (name) => {
  const bytes = ggufBytes(LLAMA, [tensor("a")]);
  const folder = folderWith({ "m.gguf.part1of2": bytes.subarray(0, -100), "m.gguf.part2of2": bytes.subarray(-100) });
  expect(() => openCheckpoint(join(folder, name))).toThrow(
    /2 pieces that must be joined.*"m.gguf.part1of2" (\+ )?"m.gguf.part2of2" (> )?"m.gguf"$/,
  );
});

test.each([
  ["gptoss", "gpt-oss", "gpt-4o"],
  ["glm4moelite", "deepseek2", "glm4"],
])("Ollama's %s is %s, with the pre-tokenizer %s", (stated, architecture, pre) => {
  const checkpoint = open(ggufBytes({ "general.architecture": stated, "tokenizer.ggml.pre": "default" }));
  expect(checkpoint).toMatchObject({ architecture, config: { "tokenizer.ggml.pre": pre } });
});

test("an absent path is named", () => {
  expect(() => openCheckpoint(join(scratchFolder(), "none.gguf"))).toThrow(/none.gguf: .*does not exist/);
});

test("the fingerprint sees a fine-tune of one kind of matrix, and a changed setting", () => {
  const layers = (fill) =>
    Array.from({ length: 300 }, (_, i) => [tensor(`blk.${i}.k`), tensor(`blk.${i}.q`, fill)]).flat();
  const files = [ggufBytes(LLAMA, layers(1)), ggufBytes(LLAMA, layers(2)), ggufBytes({ ...LLAMA, a: 1 }, layers(1))];
  expect(new Set(files.map((bytes) => open(bytes).fingerprint)).size).toBe(3);
});
