import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { checkChecksums } from "../../src/convert/verify.js";
import { TierwiseError } from "../../src/errors.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { manifestText, readManifest } from "../../src/formats/packed/pack-manifest.js";
import { fixture, readFloats } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { flipByte, logitsAt, newFolder, pack } from "./support.js";

function copyOf(name) {
  const folder = newFolder();
  cpSync(fixture("pack", name), folder, { recursive: true });
  return folder;
}

/** A fixture whose manifest is changed, with a checksum to match. */
function withManifest(change) {
  const folder = copyOf("version-1-vq4p");
  const path = join(folder, "tierwise.json");
  const manifest = readManifest(path);
  change(manifest);
  writeFileSync(path, manifestText(manifest));
  return folder;
}

async function problemsOf(folder) {
  try {
    return (await checkChecksums(openCheckpoint(folder))).problems;
  } catch (error) {
    if (!(error instanceof TierwiseError)) throw error;
    return [error.message];
  }
}

describe.each(["version-1-keep", "version-1-vq4p"])("the stored model %s", (name) => {
  test("is intact, and gives its logits", async () => {
    expect(await problemsOf(fixture("pack", name))).toEqual([]);
    const logits = await logitsAt(fixture("pack", name), { precision: "exact" });
    expect(relativeError(logits, readFloats(fixture("pack", `${name}.f32`)))).toBeLessThan(1e-5);
  });

  test("has no byte that can change unnoticed", async () => {
    const folder = copyOf(name);
    for (const file of readdirSync(folder).map((entry) => join(folder, entry))) {
      for (let at = statSync(file).size - 1; at >= 0; at -= 251) {
        flipByte(file, at);
        expect(await problemsOf(folder), `byte ${at} of ${file}`).toHaveLength(1);
        flipByte(file, at);
      }
    }
  });

  test("with a corrupt expert neither answers nor converts", async () => {
    const folder = copyOf(name);
    const { file, offset, recordBytes } = openCheckpoint(folder).expertRecords.get(0);
    flipByte(file, offset + recordBytes + 100);
    for (const use of [() => logitsAt(folder), () => logitsAt(folder, { expertCacheBytes: 0 }), () => pack(folder)]) {
      await expect(use()).rejects.toThrow(/Expert 1 of layer 0 .* is corrupt/);
    }
  });
});

test("corrupt codebooks give no answer", async () => {
  const folder = copyOf("version-1-vq4p");
  flipByte(join(folder, "experts-0.bin"), 7);
  await expect(logitsAt(folder)).rejects.toThrow(/codebook of layer 0 .* is corrupt/);
});

test("a corrupt trunk is named, and does not get a new checksum", async () => {
  const folder = copyOf("version-1-keep");
  const { file, offset } = openCheckpoint(folder).tensors.get("lm_head.weight");
  flipByte(file, offset);
  await expect(pack(folder)).rejects.toThrow(/Tensor "lm_head.weight" .* is corrupt/);
});

test("a missing or short file is refused at once", () => {
  const folder = copyOf("version-1-keep");
  truncateSync(join(folder, "experts-0.bin"), 100);
  expect(() => openCheckpoint(folder)).toThrow(/experts-0.bin is damaged: it has 100 bytes.* describes 32768/);
  rmSync(join(folder, "trunk-0.bin"));
  expect(() => openCheckpoint(folder)).toThrow(/lacks trunk-0.bin/);
});

test("a newer version is refused as such", () => {
  const folder = copyOf("version-1-keep");
  const path = join(folder, "tierwise.json");
  writeFileSync(path, readFileSync(path, "utf8").replace('"version":1', '"version":2'));
  expect(() => openCheckpoint(folder)).toThrow(/version 2 of the packed format.*Update tierwise/);
});

test.each([
  [/tensors.0.file/, ({ tensors }) => Object.assign(tensors[0], { file: "../trunk-0.bin" })],
  [/tensors.0.offset/, ({ tensors }) => Object.assign(tensors[0], { offset: -64 })],
  [/the manifest describes/, ({ tensors }) => Object.assign(tensors[0], { shape: [2 ** 40, 2 ** 40] })],
  [/unsupported/, ({ tensors }) => Object.assign(tensors[0], { encoding: "constructor" })],
  [/is already in/, ({ tensors }) => tensors.push(tensors[0])],
  [/the manifest describes/, ({ layers }) => Object.assign(layers[0], { experts: 3 })],
  [/impossible codec/, ({ layers }) => Object.assign(layers[0].codebooks, { stages: 5 })],
  [/layers.0.matrices/, ({ layers }) => layers[0].matrices.pop()],
  [/dialect/, (manifest) => Object.assign(manifest, { dialect: "onnx" })],
])("an impossible manifest is refused with %s", (message, change) => {
  expect(() => openCheckpoint(withManifest(change))).toThrow(message);
});
