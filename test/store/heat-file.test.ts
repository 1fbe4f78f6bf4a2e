import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { TierwiseError } from "../../src/errors.js";
import { readHeat, writeHeat } from "../../src/store/experts/heat-file.js";
import { fixture, scratchFolder } from "../support/files.js";

const identity = { fingerprint: "example", layers: 2, expertsPerLayer: 3 };
const heat = Float32Array.of(0.5, 0, 0.25, 1, 0.125, 0.75);
const version1 = readFileSync(fixture("heat", "version-1.heat"));
const folder = scratchFolder();

function reading(bytes, as = identity) {
  const path = join(folder, "given.heat");
  writeFileSync(path, bytes);
  return () => readHeat(path, as);
}

test("reads version 1", () => {
  expect(reading(version1)()).toEqual(heat);
});

test("writes the bytes of version 1", () => {
  const path = join(folder, "written.heat");
  writeHeat(path, identity, heat);
  expect(readFileSync(path)).toEqual(version1);
});

test("an absent file is no heat", () => {
  expect(readHeat(join(folder, "absent", "a.heat"), identity)).toBeUndefined();
});

test("creates the folder, replaces the file and leaves nothing else", () => {
  const path = join(folder, "Modèles 模型 2", "heat", "a.heat");
  writeHeat(path, identity, new Float32Array(6));
  writeHeat(path, identity, heat);
  expect(readHeat(path, identity)).toEqual(heat);
  expect(readdirSync(dirname(path))).toEqual(["a.heat"]);
});

test("a write that cannot succeed says why", () => {
  const file = join(folder, "file");
  writeFileSync(file, "");
  expect(() => writeHeat(join(file, "heat", "a.heat"), identity, heat)).toThrow(TierwiseError);
  expect(() => writeHeat(file, identity, heat.subarray(1))).toThrow(/5 experts does not fit 2 layers of 3/);
});

describe("refuses", () => {
  test.each([{ fingerprint: "other" }, { layers: 3, expertsPerLayer: 2 }])("another model's heat: %o", (change) => {
    expect(reading(version1, { ...identity, ...change })).toThrow(/belongs to another model/);
  });

  test("a foreign file, and a folder", () => {
    expect(reading("GGUF and so on")).toThrow(/given\.heat is not a tierwise heat file/);
    expect(() => readHeat(folder, identity)).toThrow(/it is a folder/);
  });

  test("a newer version", () => {
    expect(reading(Buffer.from(version1).fill(2, 8, 9))).toThrow(/has format version 2.*Update/);
  });

  test("every truncation, and trailing bytes", () => {
    for (let end = 0; end < version1.length; end++) expect(reading(version1.subarray(0, end))).toThrow(/is damaged/);
    expect(reading(Buffer.concat([version1, Buffer.of(0)]))).toThrow(/109 bytes, not 108/);
  });

  test("a changed bit in any byte", () => {
    for (const [at, byte] of version1.entries()) {
      expect(reading(Buffer.from(version1).fill(byte ^ 1, at, at + 1))).toThrow(TierwiseError);
    }
  });

  test.each([Number.NaN, Infinity, -1])("a heat of %d under a right checksum", (value) => {
    const path = join(folder, "odd.heat");
    writeHeat(path, identity, heat.with(4, value));
    expect(() => readHeat(path, identity)).toThrow(/damaged: expert 4/);
  });
});
