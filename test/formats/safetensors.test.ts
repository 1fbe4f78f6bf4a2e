import { join } from "node:path";
import { expect, test } from "vitest";
import { openCheckpoint } from "../../src/formats/open.js";
import { fixture } from "../support/files.js";
import { folderWith, LFS_POINTER, WEB_PAGE } from "../support/folders.js";
import { u64 } from "../support/gguf.js";
import { safetensorsBytes } from "../support/safetensors.js";

const CONFIG = '{\n"model_type": "llama"\n}';
const [FIRST, SECOND] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
const tensor = (name) => ({ name, shape: [2, 32] });
const weights = (...names) => safetensorsBytes(names.map(tensor));
const single = (...tensors) => ({ "model.safetensors": safetensorsBytes(tensors) });
const index = (map) => ({ "model.safetensors.index.json": JSON.stringify({ weight_map: map }) });
const open = (files) => openCheckpoint(folderWith({ "config.json": CONFIG, ...files }));

test("a folder with both formats means the safetensors, as does the file's own path", () => {
  const folder = fixture("models", "qwen3_5_moe");
  for (const path of [folder, join(folder, "model.safetensors")]) {
    const checkpoint = openCheckpoint(path);
    expect(checkpoint).toMatchObject({ format: "safetensors", path: folder, architecture: "qwen3_5_moe" });
    expect(checkpoint.config.hidden_size).toBe(64);
    expect(checkpoint.tensors.get("lm_head.weight")).toMatchObject({ shape: [384, 64], encoding: { name: "BF16" } });
    expect(checkpoint.companion("tokenizer.json")).toBe(join(folder, "tokenizer.json"));
    expect(checkpoint.companion("merges.txt")).toBeUndefined();
  }
});

test("locates scalars, empty tensors and one named __proto__", () => {
  const files = single({ name: "empty", shape: [0, 4] }, tensor("__proto__"), {
    name: "scalar",
    shape: [],
    data: Float32Array.of(7),
  });
  const { tensors } = open(files);
  expect([...tensors.keys()]).toEqual(["empty", "__proto__", "scalar"]);
  expect(files["model.safetensors"].readFloatLE(tensors.get("scalar").offset)).toBe(7);
});

test.each([
  ["with an index", index({ a: FIRST, b: SECOND })],
  ["without an index", {}],
])("shards %s load as the whole file does, and an absent one is named", (_, extra) => {
  const files = { ...extra, [FIRST]: weights("a"), "consolidated.safetensors": weights("a", "other") };
  expect(open({ ...files, [SECOND]: weights("b") }).fingerprint).toBe(
    open(single(tensor("a"), tensor("b"))).fingerprint,
  );
  expect(() => open(files)).toThrow(`${SECOND} is missing`);
});

test("a config may have a BOM, CRLF and Infinity", () => {
  const config = '\uFEFF{\r\n"model_type": "llama",\r\n"limit": [0.0, Infinity]\r\n}';
  expect(open({ ...single(tensor("a")), "config.json": config }).config).toEqual({
    model_type: "llama",
    limit: [0, Infinity],
  });
});

test("a file that lacks its last 100 bytes is refused with both sizes", () => {
  const bytes = weights("a");
  expect(() => open({ "model.safetensors": bytes.subarray(0, -100) })).toThrow(
    `${bytes.length - 100} of the ${bytes.length}`,
  );
});

const compressed = (weights) => ({
  quantization_config: {
    quant_method: "compressed-tensors",
    format: "pack-quantized",
    config_groups: { a: { weights } },
  },
});

test.each([
  [{ quantization_config: { quant_method: "gptq" } }, "gptq"],
  [{ text_config: { quantization_config: { quant_method: "awq" } } }, "awq"],
  [{ quantization_config: { load_in_4bit: true } }, "bitsandbytes"],
  [compressed({ num_bits: 8 }), "int8"],
  [compressed({ symmetric: false }), "zero points"],
  [{ quantization: { group_size: 64, bits: 4 } }, "MLX"],
])("names an unsupported scheme (%#)", (settings, name) => {
  const config = JSON.stringify({ model_type: "llama", ...settings });
  expect(() => open({ ...single(tensor("a")), "config.json": config })).toThrow(`"${name}", which is unsupported`);
});

test.each([
  ["an LFS pointer", { "model.safetensors": LFS_POINTER }, "Git LFS pointer"],
  ["a web page", { "model.safetensors": WEB_PAGE }, "saved web page"],
  ["a huge header", { "model.safetensors": u64(2 ** 60) }, "not a safetensors file"],
  ["a cut header", { "model.safetensors": weights("a").subarray(0, 20) }, "incomplete"],
  ["an unknown dtype", single({ ...tensor("a"), dtype: "F8_E5M2" }), /"a" .* "F8_E5M2", which is unsupported/],
  ["a block dtype", single({ ...tensor("a"), dtype: "Q8_0" }), "unsupported"],
  ["a wrong size", single({ ...tensor("a"), dtype: "F16" }), "has 256 bytes, but its shape needs 128"],
  ["a negative size", single({ name: "a", shape: [-2, -32] }), "valid dtype, shape"],
  ["an overlap", single(tensor("a"), { ...tensor("b"), range: [4, 260] }), '"b" overlaps'],
  ["a tensor in two shards", { [FIRST]: weights("a"), [SECOND]: weights("a") }, "already in"],
  ["a stale index", { ...index({ a: FIRST, b: FIRST }), [FIRST]: weights("a") }, 'lacks tensor "b"'],
  ["a cut index", { "model.safetensors.index.json": '{"weight_map": {"a' }, "index.json is not valid JSON"],
  ["an index without a map", index(null), "no weight_map"],
  ["a config without a type", { ...single(tensor("a")), "config.json": "{}" }, "no model_type"],
])("refuses %s", (_, files, message) => {
  expect(() => open(files)).toThrow(message);
});

test.each(["../x.safetensors", "/x.safetensors", "a/../../x", "..\\x", "C:x", ""])(
  "an index cannot name %j",
  (name) => {
    expect(() => open(index({ a: name }))).toThrow("not a file inside the model's folder");
  },
);

test("weights without a config are refused", () => {
  expect(() => openCheckpoint(folderWith(single(tensor("a"))))).toThrow("has no config.json");
});
