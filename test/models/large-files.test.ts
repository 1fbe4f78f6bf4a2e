// Models of a real size, in files that are nearly all holes.
import { closeSync, ftruncateSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { sealRecord } from "../../src/formats/expert-records.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { floatToHalf } from "../../src/quant/half.js";
import { fixture, scratchFolder } from "../support/files.js";
import { folderWith } from "../support/folders.js";
import { u64 } from "../support/gguf.js";
import { K3_PREFIX, k3Settings, k3Trunk, REAL_K3, TINY_K3 } from "../support/k3.js";
import { logitsOf, sameBits, withRuntime } from "../support/runtime.js";

// A machine that could hold K3's trunk.
vi.mock("../../src/platform/memory.js", () => ({
  memoryLimits: () => ({ totalBytes: 2 ** 37, availableBytes: 2 ** 37 }),
}));

const GIB = 2 ** 30;
/** Past the wrap of an unsigned 32-bit offset, and aligned to no page. */
const FAR = 5 * GIB + 96;
const K3_RECORD_BYTES = 12_406_784;
const [BOOK_BYTES, BOOKS_PER_LAYER] = [16 + 16 * 256, 9];

/** Puts bytes at an offset of a file that may exist, and makes it `size` long. */
function writeAt(path, offset, bytes, size = offset + bytes.length) {
  const fd = openSync(path, "a");
  ftruncateSync(fd, offset);
  writeSync(fd, bytes);
  ftruncateSync(fd, size);
  closeSync(fd);
}

const countOf = (shape) => shape.reduce((a, b) => a * b);

/** As WARP's converter encodes a trunk. */
function quantized({ name, shape }, off) {
  if (shape.length === 1 || countOf(shape) < 65536) return plain({ name, shape }, off);
  const bits = /embed_tokens|lm_head/.test(name) ? 8 : 4;
  const codeBytes = (countOf(shape) * bits) / 8;
  const bytes = codeBytes + countOf(shape) / 64;
  return { name, shape, off, fmt: bits === 8 ? 2 : 3, group: 128, scale_off: off + codeBytes, bytes };
}
const plain = ({ name, shape }, off) => ({ name, shape, off, fmt: 0, bytes: 4 * countOf(shape) });

/** A K3 container with VQ3R experts whose every byte is still zero. Its trunk begins at `start`. */
function emptyContainer(size, encode, start) {
  const folder = scratchFolder();
  const hole = (name, bytes) => writeAt(join(folder, name), 0, Buffer.of(), bytes);
  let end = start;
  const trunk = k3Trunk(size).map((tensor) => {
    const entry = encode(tensor, end);
    end += entry.bytes;
    return entry;
  });
  const { experts, width, latent } = size;
  const bytes = experts * Math.ceil((48 + (9 * width * latent) / 8 + 2 * (2 * width + latent)) / 4096) * 4096;
  const layers = {};
  for (let layer = 1; layer < size.layers; layer++) {
    layers[layer] = { file: `experts-L${layer}.bin`, experts, bytes, codebook_base: (layer - 1) * BOOKS_PER_LAYER };
    hole(layers[layer].file, bytes);
  }
  hole("trunk.bin", end);
  hole("codebooks.bin", (size.layers - 1) * BOOKS_PER_LAYER * BOOK_BYTES);
  const expert_quant = { stages: 3, entries: 256, vec_dim: 8, index_block: 64 };
  const config = { ...k3Settings(size), _outer: { model_type: "kimi_k3" } };
  const manifest = { format_version: 0, tensor_prefix: K3_PREFIX, config, expert_quant, layers, trunk };
  writeFileSync(join(folder, "manifest.json"), JSON.stringify(manifest));
  return folder;
}

/** Its router always chooses the last two experts. Those, and all else that is used, do not depend on `experts`. */
function lastTwoExperts(experts, trunkStart) {
  const size = { ...TINY_K3, layers: 2, experts, width: 512, latent: 512 };
  const folder = emptyContainer(size, plain, trunkStart);
  const noise = (seed, length, make) => {
    const random = seededRandom(seed);
    return Array.from({ length }, () => make(random() - 0.5));
  };
  const bytesOf = (values) => new Uint8Array(values.buffer);
  const { tensors, expertRecords } = openCheckpoint(folder);
  for (const [seed, { name, shape, file, offset }] of [...tensors.values()].entries()) {
    const values = Float32Array.from(noise(seed, countOf(shape), (x) => x / 4)).reverse();
    if (name.endsWith("correction_bias")) values.fill(10, -2);
    writeAt(file, offset, bytesOf(values));
  }
  const halves = (seed, bytes) => bytesOf(Uint16Array.from(noise(seed, bytes / 2, floatToHalf)));
  writeAt(join(folder, "codebooks.bin"), 0, halves(0, BOOKS_PER_LAYER * BOOK_BYTES));
  const records = expertRecords.get(1);
  for (const fromEnd of [2, 1]) {
    const record = halves(fromEnd, records.recordBytes);
    sealRecord(records, experts - fromEnd, record);
    writeAt(records.file, (experts - fromEnd) * records.recordBytes, record);
  }
  return { folder, lastOffset: (experts - 2) * records.recordBytes };
}

/** A fixture's safetensors, after an unused tensor of FAR bytes. */
function farSafetensors(folder) {
  const bytes = readFileSync(join(folder, "model.safetensors"));
  const dataAt = 8 + Number(bytes.readBigUInt64LE());
  const entries = JSON.parse(bytes.toString("utf8", 8, dataAt), (key, value) =>
    key === "data_offsets" ? value.map((offset) => offset + FAR) : value,
  );
  const header = Buffer.from(
    JSON.stringify({ ...entries, unused: { dtype: "U8", shape: [FAR], data_offsets: [0, FAR] } }),
  );
  const copy = folderWith({
    "config.json": readFileSync(join(folder, "config.json")),
    "model.safetensors": Buffer.concat([u64(header.length), header]),
  });
  writeAt(join(copy, "model.safetensors"), 8 + header.length + FAR, bytes.subarray(dataAt));
  return copy;
}

const run = (path, options) =>
  withRuntime(path, { expertCacheBytes: 0, ...options }, (runtime) => logitsOf(runtime, [3, 1, 4, 15], 3));

// NTFS gives a file real space unless it was marked as sparse, which Node cannot do.
describe.skipIf(process.platform === "win32")("on sparse files", () => {
  test("K3 at its real size is planned, or refused with the budget that it needs", async () => {
    const checkpoint = openCheckpoint(emptyContainer(REAL_K3, quantized, 0));
    const { facts, plan } = await planRuntime(checkpoint, { ramBytes: 64 * GIB, context: 4096 });
    expect(facts).toMatchObject({ architecture: "kimi_k3", layers: 93, expertsPerLayer: 896 });
    expect(facts.parameters / 1e12).toBeCloseTo(2.78, 2);
    expect(plan.expertBytes).toBeGreaterThanOrEqual((92 * 896 * 3 * 3072 * 3584 * 3) / 8);
    expect(plan.expertBytes).toBeLessThanOrEqual(92 * 896 * K3_RECORD_BYTES);
    expect(plan.expertBytesPerToken / GIB).toBeCloseTo(17, 1);
    expect(plan.totalBytes).toBeLessThanOrEqual(64 * GIB);
    await expect(planRuntime(checkpoint, { ramBytes: 2 * GIB })).rejects.toThrow(
      /needs at least [\d.]+ GiB .* Use --ram/,
    );
  });

  describe.each([
    { backend: "baseline", directIo: "off" },
    { backend: "auto", directIo: "off" },
    { backend: "auto", directIo: "auto" },
  ])("with the $backend backend and direct reads $directIo", (options) => {
    test("a container's tensors and records are read from beyond 4 GiB", async () => {
      const [near, far] = [lastTwoExperts(2, 0), lastTwoExperts(15000, FAR)];
      expect(far.lastOffset).toBeGreaterThan(4 * GIB);
      const expected = await run(near.folder, options);
      expect(expected.every((logit) => Number.isFinite(logit) && logit !== 0)).toBe(true);
      expect(sameBits(await run(far.folder, options), expected)).toBe(true);
    });

    test("safetensors are read from beyond 4 GiB", async () => {
      const near = fixture("models", "deepseek_v3");
      expect(sameBits(await run(farSafetensors(near), options), await run(near, options))).toBe(true);
    });
  });
});
