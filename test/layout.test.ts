import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";

/** From the top down. A part may import from its own level and from those below. */
const LEVELS = [
  ["cli"],
  ["server"],
  ["index", "library"],
  ["chat"],
  ["engine/worker"],
  ["engine/measure"],
  ["engine/scheduler"],
  ["engine/speculation"],
  ["engine/prefix"],
  ["engine/sampling"],
  ["engine/runtime"],
  ["engine/planning"],
  ["convert"],
  ["models"],
  ["pass"],
  ["layers"],
  ["store"],
  ["policy"],
  ["backends"],
  ["formats"],
  ["quant"],
  ["text"],
  ["platform"],
  ["errors", "numbers"],
];

const SOURCE = fileURLToPath(new URL("../src", import.meta.url));
const FILES = readdirSync(SOURCE, { recursive: true }).filter((file) => file.endsWith(".ts"));

function partOf(file) {
  const [top, inner] = file.replace(/\.[jt]s$/, "").split(sep);
  return top === "engine" ? `engine/${inner}` : top;
}
const levelOf = (file) => LEVELS.findIndex((parts) => parts.includes(partOf(file)));

const IMPORTS = FILES.flatMap((file) =>
  Array.from(readFileSync(join(SOURCE, file), "utf8").matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g), ([, name]) => ({
    file,
    target: relative(SOURCE, join(SOURCE, dirname(file), name)),
  })),
);

test("every source file belongs to a level", () => {
  expect(FILES.filter((file) => levelOf(file) < 0)).toEqual([]);
});

test("imports point down, never up or out of src", () => {
  expect(IMPORTS.length).toBeGreaterThan(FILES.length);
  expect(IMPORTS.filter(({ file, target }) => levelOf(target) < levelOf(file))).toEqual([]);
});

test("no import leads back to its own file, type imports included", () => {
  // An import can be part of a circle only if its target imports something, and its file is imported.
  let left = IMPORTS.map(({ file, target }) => [file, target.replace(/\.js$/, ".ts")]);
  for (let before = Infinity; left.length < before; ) {
    before = left.length;
    const [importers, imported] = [0, 1].map((side) => new Set(left.map((pair) => pair[side])));
    left = left.filter(([file, target]) => importers.has(target) && imported.has(file));
  }
  expect(left).toEqual([]);
});

test("layers know nothing of cards", () => {
  const ofLayers = IMPORTS.filter(({ file }) => partOf(file) === "layers");
  expect(ofLayers.filter(({ target }) => /gpu|cuda|vram|sites|placement/.test(target))).toEqual([]);
});

test("policies work on numbers alone", () => {
  const ofPolicy = IMPORTS.filter(({ file }) => partOf(file) === "policy");
  expect(ofPolicy.filter(({ target }) => !["policy", "errors", "numbers"].includes(partOf(target)))).toEqual([]);
});
