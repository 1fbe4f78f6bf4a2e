import { expect, test } from "vitest";
import { allocatableBytes, defersWork, hasTensorCores, itemsPerLaunch } from "../../src/backends/cuda/hardware.js";

const GIB = 2 ** 30;

test.each([
  ["NVIDIA GeForce GTX 1660 SUPER", 7.5, false],
  ["NVIDIA GeForce GTX 1650 Ti with Max-Q Design", 7.5, false],
  ["NVIDIA GeForce MX450", 7.5, false],
  ["Quadro T2000", 7.5, false],
  ["NVIDIA T400 4GB", 7.5, false],
  ["NVIDIA GeForce RTX 2060", 7.5, true],
  ["Tesla T4", 7.5, true],
  ["NVIDIA GeForce MX570", 8.6, true],
])("whether the %s, of capability %d, has tensor cores is %s", (model, capability, expected) => {
  expect(hasTensorCores(model, capability)).toBe(expected);
});

test("the driver defers work on Windows and WSL2 alone", () => {
  expect(defersWork("win32", () => false)).toBe(true);
  expect(defersWork("linux", (path) => path === "/dev/dxg")).toBe(true);
  expect(defersWork("linux", () => false)).toBe(false);
});

test("an integrated part may take the page cache, and a discrete card only what its driver reports", () => {
  const freeOf = (unified, availableRam) =>
    allocatableBytes({ unified, totalBytes: 120 * GIB }, 3 * GIB, () => availableRam);
  expect([freeOf(true, 110 * GIB), freeOf(true, 125 * GIB), freeOf(false, 110 * GIB)]).toEqual([
    110 * GIB,
    120 * GIB,
    3 * GIB,
  ]);
});

test("a launch takes as many items as its bound allows, and at least one", () => {
  expect([30, 100, 500].map((work) => itemsPerLaunch({ launchWork: 100 }, work))).toEqual([3, 1, 1]);
});
