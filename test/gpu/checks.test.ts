import { afterAll, expect, test } from "vitest";
import { checkedKernels } from "../../src/backends/gpu/checks.js";
import { Region } from "../../src/backends/memory.js";
import { chooseBackend } from "../../src/backends/select.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { VQ3R, VQ4P } from "../../src/quant/vq.js";
import { weights } from "../backends/cases/lookups.js";
import { refusals } from "../backends/cases/refusals.js";
import { Workbench } from "../backends/workbench.js";
import { CHOICE_CASES } from "./choice-cases.js";
import { KERNEL_CASES } from "./kernel-cases.js";
import { deviceKernelsCalling, moveSpans } from "./spans.js";

const bench = new Workbench(chooseBackend(), 1);
afterAll(() => bench.close());

const passed = [];
const checked = checkedKernels(
  deviceKernelsCalling((call) => passed.push(call)),
  (region) => region === bench.region,
);
bench.kernels = { ...bench.kernels, ...checked };

/** The calls that reach the card. */
function callsOf(run, seed = 1) {
  bench.begin(seed);
  passed.length = 0;
  run(bench);
  return passed.splice(0);
}

const x = (rows = 2, cols = 32) => bench.input(rows, cols);
const multiply = (matrix, input) => checked.multiply([{ matrix, input, out: x(2, matrix.rows) }]);

function lookUp(changes) {
  const { matrix, codebooks } = weights(bench, VQ3R, 5, 32);
  multiply(matrix, { values: x(), planes: 2, codebooks, ...changes });
}

const { accepted, refused } = refusals(bench);
/** Only the card sees the values of indices. */
const BY_VALUE = /a selection past|negative (selection|group)|does not exist|not yet whole/;
const ON_THE_CPU = [
  ...Object.entries(refused).flatMap(([reason, calls]) =>
    Object.entries(calls).map(([name, call]) => [name, reason, call]),
  ),
].filter(([name]) => !BY_VALUE.test(name));

test.each([
  ...ON_THE_CPU.map(([name, reason, call]) => [
    name,
    name === "an endless address" ? "outside its region" : reason,
    call,
  ]),
  [
    "an operand with planes and no rounded copy",
    "not quantised",
    () => multiply(bench.matrix(ENCODINGS.Q8_0, 5, 32), { values: x(), planes: 2 }),
  ],
  [
    "a short rounded copy",
    "shapes differ",
    () => multiply(bench.matrix(ENCODINGS.Q8_0, 5, 32), { values: x(), planes: 2, quantized: x(2, 8) }),
  ],
  ["an operand without codebooks", "with its codebooks", () => lookUp({ codebooks: undefined })],
  ["another codec's books", "with its codebooks", () => lookUp({ codebooks: weights(bench, VQ4P, 1, 8).codebooks })],
  ["short codebooks", "codebooks differ", () => lookUp({ codebooks: { codec: VQ3R, entries: x(3, 64) } })],
  ["short tables", "shapes differ", () => lookUp({ tables: x(2, 100) })],
  ["no tables to fill", "no tables", () => checked.tabulate({ values: x(), planes: 0 })],
  ["a centring into fewer rows", "shapes differ", () => checked.center(x(), x(1))],
  ["an agreement of part of a run", "shapes differ", () => checked.agreement(x(), x(), x(2, 5))],
])("%s is refused before the card sees it", (_, reason, call) => {
  expect(callsOf(() => expect(call).toThrow(reason))).toEqual([]);
});

test("the calls that those cases spoil are passed on", () => {
  for (const call of [...accepted, lookUp]) expect(callsOf(() => call())).toHaveLength(1);
});

test("the suite's calls pass unchanged, and each of their spans is checked for its owner and its end", () => {
  const foreign = new Region(bench.region.bytes);
  const spoilers = [({ offset }) => ({ region: foreign, offset }), ({ region }) => ({ region, offset: region.bytes })];
  const kernels = new Set();
  for (const { run } of [...KERNEL_CASES, ...CHOICE_CASES].filter(
    ({ name }) => !/multiply|float32|thousands/.test(name) || /high (Q8G|VQ3R)|Chosen high Q4_K/.test(name),
  )) {
    for (const call of new Map(callsOf(run).map((each) => [each.kernel, each])).values()) {
      // The addresses stand for what a card's directory holds, and are no argument of the kernel.
      if (call.kernel === "multiplyChosen") delete call.args[0].addresses;
      const again = (args) => checked[call.kernel](...args);
      const [{ args }] = callsOf(() => again(call.args));
      expect(call.args.every((arg, i) => arg === args[i])).toBe(true);
      const spans = [];
      moveSpans(args, (span) => spans[spans.push(span) - 1]);
      for (const [span, spoil] of spans.flatMap((each) => spoilers.map((spoiler) => [each, spoiler]))) {
        expect(() => again(moveSpans(args, (each) => (each === span ? spoil(each) : each))), call.kernel).toThrow(
          /region/,
        );
      }
      kernels.add(call.kernel);
    }
  }
  expect([...kernels].sort()).toEqual(Object.keys(checked).sort());
});

test("a chosen expert's matrix must lie within its slot, in slabs of this card", () => {
  const { run } = CHOICE_CASES.find(({ name }) => name === "multiplyChosen high Q4_K");
  const [directory, ...others] = callsOf(run).find(({ kernel }) => kernel === "multiplyChosen").args;
  const call = (changes) => () => checked.multiplyChosen({ ...directory, ...changes }, ...others);
  expect(call({ slabs: [bench.region] })).not.toThrow();
  expect(call({ slabs: [new Region(64)] })).toThrow(/no such region/);
  expect(call({ slotBytes: directory.slotBytes - 1 })).toThrow(/outside its expert/);
});
