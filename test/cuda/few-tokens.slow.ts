// One token, and a few with and without tensor cores, each have a kernel. All three sum in the same order.
import { afterEach, expect, test } from "vitest";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { DeviceBench } from "../gpu/device-bench.js";
import { openWith, standIn } from "./stand-in.js";

const NAMES = "Q4_K Q5_K Q6_K Q8_0 Q2_K Q3_K IQ4_XS IQ4_NL Q4_0 Q4_1 Q5_0 MXFP4".split(" ");

afterEach(() => expect(standIn.misuses()).toBe(""));

/** Multiplies some tokens together, and then one at a time. */
const togetherAndApart = (encoding, tokens, cols, planes) => (bench) => {
  const matrix = bench.matrix(encoding, 21, cols);
  const input = bench.operand(bench.input(tokens, cols), planes);
  const [together, apart] = [bench.output(tokens, matrix.rows), bench.output(tokens, matrix.rows)];
  bench.kernels.multiply([{ matrix, input, out: together }]);
  for (let t = 0; t < tokens; t++) {
    const own = { ...input, values: input.values.sliceRows(t, 1), quantized: input.quantized.sliceRows(t, 1) };
    bench.kernels.multiply([{ matrix, input: own, out: apart.sliceRows(t, 1) }]);
  }
};

test.each([
  [true, "common_mma_few_tokens"],
  [false, "common_few_tokens"],
])("a few tokens get the bits of one at a time, with tensor cores: %s", async (tensorCores, kernel) => {
  const { device, kernels } = await openWith({ tensorCores });
  const bench = new DeviceBench(device);
  try {
    for (const name of NAMES) {
      const encoding = ENCODINGS[name];
      // Blocks of 32 may end in either chunk of a warp's 256 columns. Beyond 2,048, a team goes round twice.
      const [short, long] = encoding.blockValues === 32 ? [96, 2208] : [256, 2304];
      for (const [tokens, cols, planes] of [
        [2, short, 1],
        [7, long, 2],
      ]) {
        const [[together, apart]] = await bench.run(togetherAndApart(encoding, tokens, cols, planes), 1);
        expect(together.values.every((value) => Number.isFinite(value) && value !== 0)).toBe(true);
        expect(together.values, `${name}, ${tokens} tokens`).toEqual(apart.values);
      }
    }
  } finally {
    bench.close();
    await device.close();
  }
  expect(kernels).toContain(kernel);
});
