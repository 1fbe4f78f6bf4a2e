import { afterAll, expect } from "vitest";
import { usableBackends } from "../../src/backends/select.js";
import { reportBackends, sameBits } from "../support/runtime.js";
import { errorOf, FLOAT_BOUND, Workbench } from "./workbench.js";

const choices = usableBackends();
const baseline = new Workbench(choices.at(-1), 1);
const natives = choices.slice(0, -1).map((choice) => [new Workbench(choice, 1), new Workbench(choice, 3)]);

/** One for each native variant. */
export const NATIVE_BENCHES = natives.map(([alone]) => alone);
export const ALL_BENCHES = [...NATIVE_BENCHES, baseline];

afterAll(() => {
  for (const bench of [baseline, ...natives.flat()]) bench.close();
  reportBackends();
});

/**
 * Runs a case, which makes its arguments on the workbench and calls kernels, with several seeds on every variant.
 * Each output must be within `bound` of the baseline's, relative L2, and have the same bits on one thread and three.
 */
export function expectLikeBaseline(kernelCase, { seeds = 25, bound = FLOAT_BOUND } = {}) {
  for (let seed = 1; seed <= seeds; seed++) {
    const expected = baseline.run(kernelCase, seed);
    expect(expected.length > 0 && expected.every(({ values }) => values.every(Number.isFinite))).toBe(true);
    for (const [alone, threaded] of natives) {
      const [actual, again] = [alone.run(kernelCase, seed), threaded.run(kernelCase, seed)];
      actual.forEach(({ values }, i) => {
        const where = `output ${i} with seed ${seed}`;
        expect(errorOf(values, expected[i]), `${alone.name}, ${where}`).toBeLessThan(bound);
        expect(sameBits(again[i].values, values), `${threaded.name}, ${where}`).toBe(true);
      });
    }
  }
}

/** Runs a case that computes one thing in two ways, as its two outputs, which must have the same bits. */
export function expectSameBitsBothWays(kernelCase, { seeds = 10 } = {}) {
  for (const bench of ALL_BENCHES) {
    for (let seed = 1; seed <= (bench === baseline ? 1 : seeds); seed++) {
      const [first, second] = bench.run(kernelCase, seed);
      expect(sameBits(first.values, second.values), `${bench.name}, with seed ${seed}`).toBe(true);
    }
  }
}
