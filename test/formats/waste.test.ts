import { cpSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { TierwiseError } from "../../src/errors.js";
import { checkRecord, recordLayout, sealRecord } from "../../src/formats/expert-records.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { readValues } from "../../src/store/sources/host-values.js";
import { tensorRows } from "../../src/store/sources/source.js";
import { fixture, readFloats, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, logitsOf, withRuntime } from "../support/runtime.js";

const VQ3R = fixture("models", "kimi-linear-vq3r");
const VQ4P = fixture("waste", "kimi-linear-vq4p");
const readJson = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
const { tokens, vocab } = readJson(VQ3R, "expected.json");

/** `change` gets the manifest to edit, and a function that gives a file's path. */
function changedCopy(change, original = VQ3R) {
  const folder = scratchFolder();
  cpSync(original, folder, { recursive: true });
  const manifest = readJson(folder, "manifest.json");
  change(manifest, (name) => join(folder, name));
  writeFileSync(join(folder, "manifest.json"), JSON.stringify(manifest));
  return folder;
}

function patch(path, edit) {
  const bytes = readFileSync(path);
  edit(bytes);
  writeFileSync(path, bytes);
}

const cutShort = (path) => truncateSync(path, statSync(path).size - 100);
const run = (path, options, ids = tokens) => withRuntime(path, options, (runtime) => logitsOf(runtime, ids));

function medianError(actual, expected) {
  const at = (logits, t) => logits.subarray(t * vocab, (t + 1) * vocab);
  const errors = tokens.map((_, t) => relativeError(at(actual, t), at(expected, t)));
  return errors.sort((a, b) => a - b)[errors.length / 2];
}

describe("logits", () => {
  test.each(BACKEND_NAMES)("of VQ4P on %s are those of exact tables, and near WARP's rounded ones", async (backend) => {
    const logits = await run(VQ4P, { backend, precision: "exact" }, readJson(VQ4P, "expected.json").tokens);
    expect(Math.hypot(...logits)).toBeCloseTo(272.15, 2);
    expect(relativeError(logits.subarray(-vocab, 4 - vocab), [0.33145, 1.22223, -8.48417, -1.43197])).toBeLessThan(
      1e-5,
    );
    expect(medianError(logits, readFloats(join(VQ4P, "logits.f32")))).toBeLessThan(0.06);
  });

  test("with integer tables stay close to exact", async () => {
    const exact = await run(VQ3R, { precision: "exact" });
    expect(medianError(await run(VQ3R, { precision: "high" }), exact)).toBeLessThan(2e-3);
    expect(medianError(await run(VQ3R, { precision: "fast" }), exact)).toBeLessThan(0.15);
  });
});

test("a container gives its tokenizer, and the outer settings of a nested model", () => {
  const _outer = { model_type: "kimi_k3", hidden_size: 1, pad_token_id: 7 };
  const checkpoint = openCheckpoint(changedCopy(({ config }) => Object.assign(config, { _outer })));
  expect(checkpoint).toMatchObject({ format: "waste", architecture: "kimi_k3" });
  expect(checkpoint.config).toMatchObject({ hidden_size: 128, pad_token_id: 7 });
  expect(loadTokenizer(checkpoint).idOf("[EOS]")).toBe(257);
});

test("the fingerprint follows the experts, and not the folder", () => {
  const other = changedCopy((_, file) => {
    for (const layer of [1, 2, 3]) patch(file(`experts-L${layer}.bin`), (bytes) => bytes.reverse());
  });
  const { fingerprint } = openCheckpoint(VQ3R);
  expect(openCheckpoint(changedCopy(() => {})).fingerprint).toBe(fingerprint);
  expect(openCheckpoint(other).fingerprint).not.toBe(fingerprint);
});

test("rows of Q3G are padded to their group and end in a spare byte", () => {
  const stored = Buffer.alloc(2 * 49 + 4);
  stored.writeUInt16LE(0o750, 0);
  stored.writeUInt16LE(0o316, 49);
  stored.writeUInt32LE(0x4000_3c00, 98);
  const folder = changedCopy((manifest, file) => {
    manifest.trunk = [{ name: "w", fmt: 7, off: 0, shape: [2, 3], group: 128, scale_off: 98, bytes: stored.length }];
    writeFileSync(file("trunk.bin"), stored);
  });
  expect([...readValues(tensorRows(openCheckpoint(folder).tensors.get("w")))]).toEqual([-4, 1, 3, 4, -6, -2]);
});

test.each([
  ["a newer version", /version 1, and only version 0/, (m) => Object.assign(m, { format_version: 1, trunk: "new" })],
  ["no version", /no format_version/, (m) => Reflect.deleteProperty(m, "format_version")],
  ["a short trunk", /trunk.bin is incomplete/, (_, file) => cutShort(file("trunk.bin"))],
  ["a short bank", /experts-L2.bin is incomplete/, (_, file) => cutShort(file("experts-L2.bin"))],
  ["short codebooks", /codebooks.bin is incomplete/, (_, file) => cutShort(file("codebooks.bin"))],
  ["a missing bank", /experts-L3.bin is missing/, (_, file) => rmSync(file("experts-L3.bin"))],
  ["a missing trunk", /trunk.bin is missing/, (_, file) => rmSync(file("trunk.bin"))],
  ["a bank outside the folder", /layers.1.file/, (m) => Object.assign(m.layers[1], { file: "../experts-L1.bin" })],
  ["records that are too small", /layer 1 has/, (m) => Object.assign(m.layers[1], { experts: 18 })],
  ["an unknown trunk encoding", /embed_tokens.*type 6.*unsupported/, (m) => Object.assign(m.trunk[0], { fmt: 6 })],
  ["another group", /groups of 64.*unsupported/, (m) => Object.assign(m.trunk[0], { group: 64 })],
  ["scales on top of codes", /overlaps/, (m) => Object.assign(m.trunk[0], { scale_off: 0 })],
  ["a size unlike the shape's", /is given 5 bytes/, (m) => Object.assign(m.trunk[1], { bytes: 5 })],
  ["plain row order", /index_block 0.*unsupported/, (m) => Object.assign(m.expert_quant, { index_block: 0 })],
  ["three stages of six bits", /index_bits 6.*unsupported/, (m) => Object.assign(m.expert_quant, { index_bits: 6 })],
])("%s is refused at open", (_, message, change) => {
  const open = () => openCheckpoint(changedCopy(change));
  expect(open).toThrow(TierwiseError);
  expect(open).toThrow(message);
});

test("a mutated manifest is refused clearly, or describes only bytes that exist", () => {
  const folder = changedCopy((manifest) => manifest.trunk.splice(3));
  const path = join(folder, "manifest.json");
  const text = readFileSync(path, "utf8");
  const values = [...text.matchAll(/(?<=[:,[])(\d+|"[^"]*")(?=[,}\]])/g)];
  const replacement = fc.constantFrom(0, 1, -1, 7, 0.5, 4096, 2 ** 32, 2 ** 53, "1e999", "NaN", null, '""', "[]", "{}");
  const outcomes = new Set();
  const property = fc.property(fc.noBias(fc.constantFrom(...values)), replacement, ({ 0: old, index }, value) => {
    rmSync(path);
    writeFileSync(path, `${text.slice(0, index)}${value}${text.slice(index + old.length)}`);
    try {
      const { tensors, expertRecords } = openCheckpoint(folder);
      const banks = [...expertRecords.values()].map((bank) => ({ ...bank, bytes: bank.experts * bank.recordBytes }));
      const parts = [...tensors.values()].flatMap((tensor) => [tensor, tensor.scales ?? tensor]);
      for (const { file, offset, bytes } of [...parts, ...banks]) {
        expect(offset + bytes).toBeLessThanOrEqual(statSync(file).size);
      }
      outcomes.add("opened");
    } catch (error) {
      if (!(error instanceof TierwiseError)) throw error;
      outcomes.add("refused");
    }
  });
  fc.assert(property, { numRuns: 300 });
  expect(outcomes.size).toBe(2);
});

describe("a corrupt expert", () => {
  const { recordBytes } = openCheckpoint(VQ3R).expertRecords.get(2);
  const spoil = (experts, at) =>
    changedCopy((_, file) =>
      patch(file("experts-L2.bin"), (bytes) => {
        for (const expert of experts) bytes[expert * recordBytes + at] ^= 1;
      }),
    );

  test.each(["auto", "baseline"])("is named while the %s backend loads", async (backend) => {
    await expect(run(spoil([5], 4000), { backend })).rejects.toThrow(/Expert 5 of layer 2 .* checksum is wrong/);
  });

  test("is named each time that it is streamed", async () => {
    const all = Array.from({ length: 12 }, (_, expert) => expert);
    await withRuntime(spoil(all, 4000), { expertCacheBytes: 20 * recordBytes, sequences: 2 }, async (runtime) => {
      for (let i = 0; i < 2; i++) await expect(logitsOf(runtime, [1])).rejects.toThrow(/Expert \d+ of layer 2/);
    });
  });

  test.each(["VQ3R", "Q8_0"])("of %s is found by any changed byte before its padding", (name) => {
    const bank = openCheckpoint(VQ3R).expertRecords.get(2);
    const shapes = bank.shapes.map(({ encoding }) => ({ encoding: ENCODINGS[name] ?? encoding, rows: 3, cols: 32 }));
    const records = { ...bank, shapes };
    const layout = recordLayout(shapes);
    const record = new Uint8Array(layout.recordBytes).fill(9, 0, layout.usedBytes);
    sealRecord(records, 4, record);
    checkRecord(records, 4, record);
    expect(() => checkRecord(records, 3, record)).toThrow("byte 6 of its header");
    for (let at = 0; at < layout.usedBytes; at += at < 50 ? 1 : 7) {
      expect(() => checkRecord(records, 4, record.with(at, record[at] ^ 1)), `byte ${at}`).toThrow(TierwiseError);
    }
  });
});

test("a codebook that is not finite is refused", async () => {
  const folder = changedCopy((_, file) => patch(file("codebooks.bin"), (bytes) => bytes.writeUInt16LE(0x7e00, 20)));
  await expect(run(folder, {})).rejects.toThrow("codebook 0 holds a value that is not finite");
});

test("settings that disagree with the banks are refused", async () => {
  const folder = changedCopy(({ layers }) => Object.assign(layers[1], { experts: 6, bytes: layers[1].bytes / 2 }));
  await expect(run(folder, {})).rejects.toThrow(/layer 1 has 6 experts/);
});

test("the plan holds tables for a few tokens, however long the chunk", async () => {
  const scratchFor = async (chunk) =>
    (await planRuntime(openCheckpoint(VQ3R), { context: 1024, chunk })).plan.scratchBytes;
  const tableBytesPerToken = 2 * (128 / 8) * 3 * 256 * 4;
  expect(((await scratchFor(1024)) - (await scratchFor(512))) / 512).toBeLessThan(tableBytesPerToken / 2);
});
