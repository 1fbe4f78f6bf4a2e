import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeAdapter, namesIn } from "../../src/backends/webgpu/adapters.js";
import { carveOutAt } from "../../src/backends/webgpu/carve-out.js";
import { scratchFolder } from "../support/files.js";

const GIB = 2 ** 30;
const RAM = 24 * GIB;
const RTX = { name: "NVIDIA GeForce RTX 3070", busId: "0000:01:00.0", integrated: false, software: false };
const describe = (model, vendor, known = []) =>
  describeAdapter(model, { vendor, isFallbackAdapter: false }, known, RAM);

test("Dawn's list gives each name once", () => {
  const lines = ["A (R) 'X'", "B", "B"].map((name) => ` * backend: 'vulkan', name: '${name}'`);
  expect(namesIn(["no suitable backends found", "Available adapters:", ...lines].join("\n"))).toEqual([
    "A (R) 'X'",
    "B",
  ]);
  expect(namesIn("null")).toEqual([]);
});

test("a discrete card has its own memory, and what the driver says is free of it", () => {
  expect(describe(RTX.name, "nvidia", [{ ...RTX, totalBytes: 8 * GIB, freeBytes: 7 * GIB }])).toEqual({
    model: RTX.name,
    busId: RTX.busId,
    software: false,
    unified: false,
    totalBytes: 8 * GIB,
    freeBytes: 7 * GIB,
  });
});

test("what is not known is guessed low", () => {
  expect(describe(RTX.name, "nvidia", [{ ...RTX, totalBytes: 8 * GIB }]).freeBytes).toBe(6 * GIB);
  expect(describe(RTX.name, "nvidia")).toMatchObject({ unified: false, totalBytes: 2 * GIB, freeBytes: 1.5 * GIB });
  const twins = [7, 3].map((free) => ({ ...RTX, totalBytes: 8 * GIB, freeBytes: free * GIB }));
  expect(describe(RTX.name, "nvidia", twins)).toMatchObject({ busId: undefined, freeBytes: 3 * GIB });
});

test("integrated GPUs share the RAM", () => {
  expect(describe("Apple M2", "apple")).toMatchObject({ unified: true, software: false, totalBytes: 16 * GIB });
  expect(describe("Intel(R) UHD Graphics", "intel")).toMatchObject({ unified: true, totalBytes: 12 * GIB });
  const known = [{ name: "AMD Radeon Graphics", integrated: true, software: false, totalBytes: GIB / 2 }];
  expect(describe("AMD Radeon(TM) Graphics", "amd", known)).toMatchObject({ unified: true, totalBytes: 12 * GIB });
});

test("a large carve-out is an integrated GPU's own memory, and a small one is left aside", () => {
  const radeon = { name: "AMD Radeon 8060S", integrated: true, software: false, totalBytes: 72 * GIB };
  const withCarveOut = (total, more = {}) =>
    describe(radeon.name, "amd", [
      { ...radeon, ...more, carveOut: { totalBytes: total * GIB, freeBytes: (total - 1) * GIB } },
    ]);
  expect(withCarveOut(32)).toMatchObject({ unified: false, totalBytes: 32 * GIB, freeBytes: 31 * GIB });
  expect(withCarveOut(96, { freeBytes: 70 * GIB })).toMatchObject({ totalBytes: 96 * GIB, freeBytes: 70 * GIB });
  expect(withCarveOut(2)).toMatchObject({ unified: true, totalBytes: 12 * GIB });
});

test.runIf(process.platform === "linux")("a carve-out is read from amdgpu's files", () => {
  const root = scratchFolder();
  const folder = join(root, "sys/bus/pci/devices/0000:c5:00.0");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "mem_info_vram_total"), `${64 * GIB}\n`);
  writeFileSync(join(folder, "mem_info_vram_used"), `${GIB}\n`);
  expect(carveOutAt("0000:c5:00.0", root)).toEqual({ totalBytes: 64 * GIB, freeBytes: 63 * GIB });
  expect(carveOutAt("0000:00:02.0", root)).toBeUndefined();
});
