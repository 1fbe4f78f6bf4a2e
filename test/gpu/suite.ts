// The checks that any `Device` must pass. They need no test runner, so that they can travel to a machine with a card.
import assert from "node:assert/strict";
import { availableParallelism } from "node:os";
import { DeviceFailure } from "../../src/backends/gpu/device.js";
import { chooseBackend } from "../../src/backends/select.js";
import { errorOf, FLOAT_BOUND, Workbench } from "../backends/workbench.js";
import { CHOICE_CASES } from "./choice-cases.js";
import { DeviceBench, Lacking } from "./device-bench.js";
import { KERNEL_CASES } from "./kernel-cases.js";
import { LARGE_CASES } from "./large-cases.js";
import { multiplyChosen, shortlist } from "./own-kernels.js";
import { QUEUE_RULES } from "./queue-rules.js";

const LARGE_MEMORY_BYTES = 320 << 20;

/** The baseline would take minutes over real sizes. The native kernels, which it checks, stand in at full precision. */
class ExactBench extends Workbench {
  constructor() {
    super(chooseBackend(), Math.min(availableParallelism(), 8), LARGE_MEMORY_BYTES);
    const { multiply, tabulate } = this.kernels;
    const exact = (input) => ({ ...input, planes: 0 });
    this.kernels = {
      ...this.kernels,
      tabulate: (input) => tabulate(exact(input)),
      multiply: (products) => multiply(products.map((product) => ({ ...product, input: exact(product.input) }))),
    };
  }
}

class BaselineBench extends Workbench {
  constructor() {
    super(chooseBackend("baseline"), 1);
    const { kernels } = this;
    this.kernels = {
      ...kernels,
      shortlist,
      multiplyChosen: ({ addresses }, ...args) => multiplyChosen(kernels, (expert) => addresses[expert], ...args),
    };
  }
}

const bytesOf = ({ values }) => new Uint8Array(values.buffer);

/** The first two seeds, one in one region and one in several, run twice. */
async function compare({ run, seeds = 2, bound = FLOAT_BOUND }, reference, bench) {
  for (let seed = 1; seed <= seeds; seed++) {
    const [actual, again = actual] = await bench.run(run, seed, seed <= 2 ? 2 : 1);
    const expected = reference.run(run, seed);
    assert(expected.length > 0 && expected.every(({ values }) => values.every(Number.isFinite)), "The case is faulty.");
    for (const [i, { values }] of actual.entries()) {
      const [where, error] = [`Output ${i} with seed ${seed}`, errorOf(values, expected[i])];
      if (!(error < bound)) {
        const misses = values.map((value, at) => Math.abs(value - expected[i].values[at]));
        const worst = misses.reduce((most, miss) => Math.max(most, miss));
        const at = misses.findIndex((miss) => Object.is(miss, worst));
        const example = `number ${at} of ${values.length} is ${values[at]}, not ${expected[i].values[at]}`;
        assert.fail(`${where} is off by ${error.toPrecision(2)}, beyond ${bound.toPrecision(2)}: ${example}.`);
      }
      assert(Buffer.compare(bytesOf(actual[i]), bytesOf(again[i])) === 0, `${where} differs from run to run.`);
    }
  }
}

/** The checks whose names match `only`, a regular expression. `large` adds real sizes, which need a real card. */
export const suiteChecks = ({ only = "", large = false } = {}) =>
  [...QUEUE_RULES, ...KERNEL_CASES, ...CHOICE_CASES, ...(large ? LARGE_CASES : [])].filter(({ name }) =>
    new RegExp(only).test(name),
  );

/** Runs checks on one device, which stays the caller's to close. */
export class Suite {
  #benches = new Map();

  constructor(device) {
    this.device = device;
  }

  /** Throws if the check fails. Where it is optional and the device lacks something for it, says what. */
  async run(check) {
    try {
      await (check.check ? check.check(this.device) : compare(check, ...this.#benchesFor(LARGE_CASES.includes(check))));
    } catch (error) {
      if (!(error instanceof Lacking)) throw error;
      assert(check.optional, `The device lacks ${error.message}, which every device must have.`);
      return error.message;
    }
  }

  close() {
    for (const bench of [...this.#benches.values()].flat()) bench.close();
  }

  #benchesFor(large) {
    if (!this.#benches.has(large)) {
      const reference = large ? new ExactBench() : new BaselineBench();
      this.#benches.set(large, [reference, new DeviceBench(this.device, large ? LARGE_MEMORY_BYTES : undefined)]);
    }
    return this.#benches.get(large);
  }
}

/** Runs checks in turn, and tells `print` of each result as it comes. It stops at a failure of the device itself. */
export async function runSuite(device, checks, print = console.log) {
  const [suite, lacking] = [new Suite(device), new Set()];
  const counts = { passed: 0, failed: 0, skipped: 0 };
  for (const check of checks) {
    try {
      const lacks = await suite.run(check);
      if (lacks) lacking.add(lacks);
      counts[lacks ? "skipped" : "passed"]++;
      print(lacks ? `skipped ${check.name}: the device lacks ${lacks}` : `ok ${check.name}`);
    } catch (error) {
      counts.failed++;
      print(`FAILED ${check.name}: ${error.message}`);
      if (error instanceof DeviceFailure) break;
    }
  }
  suite.close();
  return { ...counts, lacking: [...lacking] };
}
