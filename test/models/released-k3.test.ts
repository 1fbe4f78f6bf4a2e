import { expect, test } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { folderWith } from "../support/folders.js";
import { k3Experts, k3Settings, k3Trunk, TINY_K3 } from "../support/k3.js";
import { relativeError } from "../support/numbers.js";
import { BACKEND_NAMES, logitsOf, sameBits, withRuntime } from "../support/runtime.js";
import { safetensorsBytes } from "../support/safetensors.js";

const random = seededRandom(3);
const FP4_MAGNITUDES = [0, 0.5, 1, 1.5, 2, 3, 4, 6];

/** Each of these gives the tensors that the release stores, and the one float32 tensor that they stand for. */
function bfloat16({ name, shape }) {
  const [mean, spread] = name.includes("norm") ? [1, 0.5] : [0, shape.length > 1 ? 3 / Math.sqrt(shape.at(-1)) : 0.5];
  const floats = Float32Array.from({ length: shape.reduce((a, b) => a * b) }, () => mean + spread * (random() - 0.5));
  const data = Uint16Array.from(new Uint32Array(floats.buffer), (bits) => bits >>> 16);
  const plain = new Float32Array(Uint32Array.from(data, (bits) => bits << 16).buffer);
  return { stored: [{ name, shape, dtype: "BF16", data }], plain: { name, shape, data: plain } };
}

function mxfp4({ name, shape: [rows, cols] }) {
  const codes = Uint8Array.from({ length: (rows * cols) / 2 }, () => random() * 256);
  const scales = Uint8Array.from({ length: (rows * cols) / 32 }, () => 122 + random() * 3);
  const data = Float32Array.from({ length: rows * cols }, (_, i) => {
    const code = codes[i >> 1] >> (4 * (i % 2));
    return (code & 8 ? -1 : 1) * FP4_MAGNITUDES[code & 7] * 2 ** (scales[i >> 5] - 127);
  });
  const stored = [
    { name: `${name}_packed`, shape: [rows, cols / 2], dtype: "U8", data: codes },
    { name: `${name}_scale`, shape: [rows, cols / 32], dtype: "U8", data: scales },
  ];
  return { stored, plain: { name, shape: [rows, cols], data } };
}

const tensors = [...k3Trunk(TINY_K3).map(bfloat16), ...k3Experts(TINY_K3).map(mxfp4)];
const write = (list, settings) =>
  folderWith({
    "config.json": JSON.stringify({ model_type: "kimi_k3", text_config: { ...k3Settings(TINY_K3), ...settings } }),
    "model.safetensors": safetensorsBytes([...list, { name: "vision_tower.unused.weight", shape: [4, 4] }]),
  });
const released = write(
  tensors.flatMap(({ stored }) => stored),
  { quantization_config: { quant_method: "compressed-tensors", format: "mxfp4-pack-quantized" } },
);
const copy = write(tensors.map(({ plain }) => plain));
const tokens = Array.from({ length: 24 }, () => Math.floor(random() * TINY_K3.vocabulary));
const run = (path, options, step) => withRuntime(path, options, (runtime) => logitsOf(runtime, tokens, step));

test.each(BACKEND_NAMES)("K3 in its released layout matches a float32 copy on %s", async (backend) => {
  const options = { backend, precision: "exact" };
  expect(relativeError(await run(released, options), await run(copy, options))).toBeLessThan(1e-4);
});

test("K3 in its released layout gives the same bits when its experts are streamed", async () => {
  const streamed = await run(released, { threads: 3, expertCacheBytes: 0 }, 5);
  expect(sameBits(streamed, await run(released, { threads: 1 }))).toBe(true);
});
