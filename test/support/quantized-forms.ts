// A fixture with its matrices quantised as releases store them, beside a float32 copy of what those stand for. The
// codes are noise, scaled to the size of the weights that they replace. Nothing here uses the product's decoders.
import { crc32 } from "node:zlib";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { floatToHalf } from "../../src/quant/half.js";
import { ggufVariant, safetensorsVariant } from "./variants.js";

const fill = (Type, length, value) => Type.from({ length }, (_, i) => value(i));
const fp4 = (code) => (code & 8 ? -1 : 1) * [0, 0.5, 1, 1.5, 2, 3, 4, 6][code & 7];
const e4m3 = (bits) =>
  (bits & 128 ? -1 : 1) * (bits & 120 ? (8 + (bits & 7)) * 2 ** (((bits >> 3) & 15) - 10) : (bits & 7) * 2 ** -9);
const nibble = (bytes, i) => (bytes[i >> 1] >> (4 * (i % 2))) & 15;
const scalar = (name, value) => ({ name, shape: [], data: Float32Array.of(value) });

/** What every form draws. `size` is the power of two nearest to the weights' deviation. */
function drawing({ name, shape }) {
  const random = seededRandom(crc32(name));
  const count = shape.reduce((a, b) => a * b);
  const bytes = (length, least = 0, range = 256) => fill(Uint8Array, length, () => least + random() * range);
  const cols = shape.at(-1);
  return { count, cols, rows: count / cols, bytes, size: 2 ** Math.round(Math.log2(cols ** -0.5)) };
}

/** Each form gives a matrix's stored tensors and its values. */
const int4 = (dtype, group) => (tensor) => {
  const { count, rows, cols, bytes, size } = drawing(tensor);
  const [codes, groups] = [bytes(count / 2), Math.ceil(cols / group)];
  const scales = Float32Array.from(bytes(rows * groups, 64, 64), (steps) => (steps * size) / 512);
  const stored = {
    F32: scales,
    F16: Uint16Array.from(scales, floatToHalf),
    BF16: Uint16Array.from(new Uint32Array(scales.buffer), (bits) => bits >>> 16),
  };
  const scaleOf = (i) => scales[Math.floor(i / cols) * groups + Math.floor((i % cols) / group)];
  return [
    [
      { name: `${tensor.name}_packed`, shape: [rows, cols / 8], dtype: "I32", data: codes },
      { name: `${tensor.name}_scale`, shape: [rows, groups], dtype, data: stored[dtype] },
      { name: `${tensor.name}_shape`, shape: [2], dtype: "I32", data: Int32Array.of(rows, cols) },
    ],
    fill(Float32Array, count, (i) => (nibble(codes, i) - 8) * scaleOf(i)),
  ];
};

const nvfp4 = (divides) => (tensor) => {
  const { name } = tensor;
  const { count, rows, cols, bytes, size } = drawing(tensor);
  // The smallest scales are subnormal.
  const [codes, scales, factor] = [bytes(count / 2), bytes(count / 16, 0, 24), (size * (64 + bytes(1)[0])) / 16];
  return [
    [
      { name: divides ? `${name}_packed` : name, shape: [rows, cols / 2], dtype: "U8", data: codes },
      { name: `${name}_scale`, shape: [rows, cols / 16], dtype: "F8_E4M3", data: scales },
      divides ? scalar(`${name}_global_scale`, 1 / factor) : scalar(`${name}_scale_2`, factor),
      scalar(name.replace(/weight$/, divides ? "input_global_scale" : "input_scale"), 7),
    ],
    fill(Float32Array, count, (i) => fp4(nibble(codes, i)) * e4m3(scales[i >> 4]) * factor),
  ];
};

/** Codes of at most 3.75, which is 0x47, in either sign. */
const fp8Codes = (bytes, count) => bytes(count, 0, 144).map((code) => (code >> 1) | (code << 7));

/** DeepSeek's own layout: FP4 experts and FP8 for the rest, both with powers of two in `.scale`. */
function deepSeekPair(tensor) {
  const { name, shape } = tensor;
  const { count, rows, cols, bytes, size } = drawing(tensor);
  const isExpert = name.includes(".experts.");
  const grid = [isExpert ? rows : Math.ceil(rows / 32), cols / 32];
  const powers = bytes(grid[0] * grid[1], 125 + Math.log2(size), 3);
  const codes = isExpert ? bytes(count / 2) : fp8Codes(bytes, count);
  const power = (i) => 2 ** (powers[Math.floor(i / cols / (isExpert ? 1 : 32)) * grid[1] + ((i % cols) >> 5)] - 127);
  return [
    [
      { name, data: codes, ...(isExpert ? { dtype: "I8", shape: [rows, cols / 2] } : { dtype: "F8_E4M3", shape }) },
      { name: name.replace(/weight$/, "scale"), shape: grid, dtype: "F8_E8M0", data: powers },
    ],
    fill(Float32Array, count, (i) => (isExpert ? fp4(nibble(codes, i)) : e4m3(codes[i])) * power(i)),
  ];
}

/** A GGUF's matrix with a `.scale` for each matrix of its stack, which the converter leaves out where it is 1. */
const withFactors = (form) => (tensor) => {
  const { name, shape } = tensor;
  const draws = drawing(tensor);
  const [type, data, value] = form(draws);
  const isScaled = !name.includes("attn_k");
  const factors = Float32Array.from(draws.bytes(shape.length > 2 ? shape[0] : 1), (x) =>
    isScaled ? 0.5 + x / 256 : 1,
  );
  const beside = (kind) => ({ name: name.replace(/weight$/, kind), shape: [factors.length], data: factors });
  return [
    [{ name, shape, type, data }, ...(isScaled ? ["scale", "input_scale"].map(beside) : [])],
    fill(Float32Array, draws.count, (i) => value(i) * factors[Math.floor((i * factors.length) / draws.count)]),
  ];
};

const ggufFp8 = withFactors(({ bytes, count }) => {
  const codes = bytes(count, 0, 80).map((code) => (code >> 1) | (code << 7));
  return [43, codes, (i) => e4m3(codes[i])];
});

const ggufNvfp4 = withFactors(({ bytes, count }) => {
  const blocks = bytes((count / 64) * 36).map((byte, i) => (i % 36 < 4 ? byte % 24 : byte));
  const value = (i) => {
    const [block, group] = [36 * (i >> 6), (i >> 4) % 4];
    return e4m3(blocks[block + group]) * fp4(blocks[block + 4 + 8 * group + (i % 8)] >> (i % 16 < 8 ? 0 : 4));
  };
  return [40, blocks, value];
});

function ggufQ2(tensor) {
  const { count, bytes, size } = drawing(tensor);
  const blocks = bytes((count / 64) * 18);
  for (let at = 0; at < blocks.length; at += 18) new DataView(blocks.buffer).setUint16(at, floatToHalf(size), true);
  const value = (i) => size * (((blocks[18 * (i >> 6) + 2 + ((i % 64) >> 2)] >> (2 * (i % 4))) & 3) - 1);
  return [[{ ...tensor, type: 42, data: blocks }], fill(Float32Array, count, value)];
}

const compressed = (format, weights) => ({
  quant_method: "compressed-tensors",
  format,
  config_groups: { group_0: { weights: { num_bits: 4, symmetric: true, ...weights } } },
});
const packed = (group_size) => compressed("pack-quantized", { type: "int", group_size });

/** Its compressors stay in BF16. */
const V4_MATRICES = /\.(w[123]|wq_[ab]|wo_[ab]|attn\.wkv)\.weight$/;

const inSafetensors =
  (name, quantization_config, form, names = /_proj\.weight$/) =>
  (isQuantized) =>
    safetensorsVariant(name, isQuantized ? { quantization_config } : {}, (tensor) =>
      names.test(tensor.name) && tensor.shape[1] % 32 === 0 ? chosen(form, tensor, isQuantized) : tensor,
    );

const inGguf = (name, form, blockValues) => (isQuantized) =>
  ggufVariant(name, {}, (tensor) =>
    /attn_(q|k|v|output)\.|_exps|token_embd/.test(tensor.name) && tensor.shape.at(-1) % blockValues === 0
      ? chosen(form, tensor, isQuantized)
      : tensor,
  );

function chosen(form, tensor, isQuantized) {
  const [stored, data] = form(tensor);
  return isQuantized ? stored : { name: tensor.name, shape: tensor.shape, data };
}

/** `write` gives the paths of the quantised model and of its copy. */
export const QUANTIZED_FORMS = [
  ["Kimi's int4", "INT4_BF16", inSafetensors("deepseek_v3", packed(32), int4("BF16", 32))],
  ["int4 with float16 scales in partial groups", "INT4_F16", inSafetensors("qwen3_moe", packed(64), int4("F16", 64))],
  ["int4 with float32 scales", "INT4_F32", inSafetensors("qwen3_moe", packed(32), int4("F32", 32))],
  ["ModelOpt's NVFP4", "NVFP4_PAIRS", inSafetensors("qwen3_moe", { quant_method: "modelopt" }, nvfp4(false))],
  [
    "compressed-tensors' NVFP4",
    "NVFP4_PAIRS",
    inSafetensors("deepseek_v3", compressed("nvfp4-pack-quantized", { type: "float", group_size: 16 }), nvfp4(true)),
  ],
  [
    "DeepSeek's FP4 and FP8",
    "MXFP4_PAIRS",
    inSafetensors("qwen3_moe", { quant_method: "fp8", weight_block_size: [32, 32] }, deepSeekPair),
  ],
  [
    "DeepSeek V4's release",
    "MXFP4_PAIRS",
    inSafetensors(
      "deepseek_v4",
      { quant_method: "fp8", scale_fmt: "ue8m0", weight_block_size: [32, 32] },
      deepSeekPair,
      V4_MATRICES,
    ),
  ],
  ["a GGUF in NVFP4", "NVFP4_SCALED", inGguf("qwen3_moe", ggufNvfp4, 64)],
  ["a GGUF in FP8", "FP8_128", inGguf("qwen3_moe", ggufFp8, 1)],
  ["a GGUF in Q2_0", "Q2_0", inGguf("qwen3_moe", ggufQ2, 64)],
].map(([title, encoding, write]) => ({ title, encoding, write: () => [write(true), write(false)] }));
