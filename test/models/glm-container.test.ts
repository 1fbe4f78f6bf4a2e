// GLM-5.3-Flash as WARP's converter lays it out: the fixture's trunk under that converter's names, and experts of noise.
import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { sealRecord } from "../../src/formats/expert-records.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { floatToHalf } from "../../src/quant/half.js";
import { readValues } from "../../src/store/sources/host-values.js";
import { tensorRows } from "../../src/store/sources/source.js";
import { fixture } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { relativeError } from "../support/numbers.js";
import { stackedExperts } from "../support/rewritten.js";
import { logitsOf, withRuntime } from "../support/runtime.js";
import { ggufVariant } from "../support/variants.js";

const FOLDER = fixture("models", "glm5_next");
const [LAYERS, EXPERTS, RECORD_BYTES, BOOK_BYTES] = [[1, 2, 3], 8, 4096, 16 + 16 * 256];

const containerName = (name) =>
  name.replace("model.language_model.", "model.").replace(/\.mlp\.(gate\.|shared_experts\.)/, ".block_sparse_moe.$1");

function writeContainer() {
  const random = seededRandom(1);
  const halves = (bytes) =>
    new Uint8Array(Uint16Array.from({ length: bytes / 2 }, () => floatToHalf(random() - 0.5)).buffer);
  const kept = [...openCheckpoint(FOLDER).tensors.values()].filter(
    ({ name }) => !/\.experts\.|layers\.4\.|visual/.test(name),
  );
  const values = kept.map((tensor) => new Uint8Array(readValues(tensorRows(tensor)).buffer));
  let end = 0;
  const trunk = kept.map(({ name, shape }, i) => {
    end += values[i].length;
    return { name: containerName(name), shape, fmt: 0, off: end - values[i].length, bytes: values[i].length };
  });
  const { text_config: text, ...outer } = JSON.parse(readFileSync(`${FOLDER}/config.json`, "utf8"));
  const config = {
    ...text,
    _outer: outer,
    num_experts: EXPERTS,
    tokenizer_han_split: false,
    linear_attn_config: { ...text.linear_attn_config, kda_layers: [1, 3], full_attn_layers: [2, 4] },
  };
  const bank = (layer, i) => [
    layer,
    { file: `experts-L${layer}.bin`, experts: EXPERTS, bytes: EXPERTS * 2 * RECORD_BYTES, codebook_base: 9 * i },
  ];
  const layers = Object.fromEntries(LAYERS.map(bank));
  const expert_quant = { stages: 3, entries: 256, vec_dim: 8, index_block: 64 };
  const folder = folderWith({
    "manifest.json": JSON.stringify({ format_version: 0, tensor_prefix: "", config, expert_quant, layers, trunk }),
    "trunk.bin": Buffer.concat(values),
    "codebooks.bin": halves(9 * LAYERS.length * BOOK_BYTES),
    ...Object.fromEntries(Object.values(layers).map(({ file, bytes }) => [file, Buffer.alloc(bytes)])),
  });
  for (const records of openCheckpoint(folder).expertRecords.values()) {
    const all = Array.from({ length: EXPERTS }, () => halves(records.recordBytes));
    for (const [expert, record] of all.entries()) sealRecord(records, expert, record);
    writeFileSync(records.file, Buffer.concat(all));
  }
  return folder;
}

test("a .waste container of GLM-5.3-Flash is as a GGUF of the same weights", async () => {
  const container = writeContainer();
  const stacks = stackedExperts(openCheckpoint(container));
  const copy = ggufVariant("glm5_next", {}, (tensor) => stacks.find(({ name }) => name === tensor.name) ?? tensor);
  const { tokens } = JSON.parse(readFileSync(`${FOLDER}/expected.json`, "utf8"));
  const run = (path) => withRuntime(path, { precision: "exact" }, (runtime) => logitsOf(runtime, tokens));
  expect(relativeError(await run(container), await run(copy))).toBeLessThan(1e-4);
  expect(buildModel(openCheckpoint(container)).notices).toEqual([]);
});
