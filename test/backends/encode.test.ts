import { describe, expect, test } from "vitest";
import { storedBytes } from "../../src/backends/matrix.js";
import { bytesAt } from "../../src/backends/memory.js";
import { usableBackends } from "../../src/backends/select.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { ENCODERS, encodeBlock } from "../../src/quant/encoders.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { relativeError } from "../support/numbers.js";
import { Workbench } from "./workbench.js";

function roundTrip(encoder, values) {
  const data = new DataView(new ArrayBuffer(encoder.encoding.blockBytes));
  const out = new Float32Array(values.length);
  for (let at = 0; at < values.length; at += 32) {
    encodeBlock(encoder, values.subarray(at, at + 32), data, 0);
    encoder.encoding.decodeBlock(data, 0, out, at);
  }
  return out;
}

function encodedOn(choice, encoder) {
  const bench = new Workbench(choice, Math.min(2, choice.maxThreads));
  const stored = [];
  const encodeOne = (from) => {
    const matrix = bench.matrix(from, bench.int(17, 50), 32 * bench.int(9, 20));
    const bytes = storedBytes({ ...matrix, encoding: encoder.encoding });
    const out = bench.scratch(bytes);
    bench.kernels.encode(matrix, encoder, out);
    stored.push(Buffer.from(bytesAt(out, bytes)).toString("hex"));
  };
  bench.run(() => [ENCODINGS.F32, ENCODINGS.F16, ENCODINGS.BF16].forEach(encodeOne), 1);
  bench.close();
  return stored;
}

describe.each([
  ["q8", 0.0055],
  ["q4", 0.083],
])("the %s encoder", (name, limit) => {
  const encoder = ENCODERS[name];

  test("gives the same bytes on every backend", () => {
    const [baseline, ...others] = usableBackends().reverse();
    const expected = encodedOn(baseline, encoder);
    for (const choice of others) expect(encodedOn(choice, encoder), choice.name).toEqual(expected);
  });

  test("keeps Gaussian weights close, zeros zero and NaN visible", () => {
    const random = seededRandom(1);
    const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
    const values = Float32Array.from({ length: 1 << 15 }, () => 0.02 * normal());
    expect(relativeError(roundTrip(encoder, values), values)).toBeLessThan(limit);
    expect(roundTrip(encoder, new Float32Array(32))).toEqual(new Float32Array(32));
    expect(roundTrip(encoder, values.subarray(0, 32).fill(Number.NaN, 5, 6))[0]).toBeNaN();
  });
});
