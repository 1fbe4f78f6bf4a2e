import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { packedBytes, placeMatrix } from "../../src/backends/matrix.js";
import { bytesAt, Region } from "../../src/backends/memory.js";
import { Ops } from "../../src/backends/ops.js";
import { usableBackends } from "../../src/backends/select.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { floatToHalf } from "../../src/quant/half.js";
import { E4M3_VALUES } from "../../src/quant/plain.js";
import { Q3G, Q4G, Q8G } from "../../src/quant/scaled.js";
import { roomToRead } from "../../src/store/disk.js";
import { readValues } from "../../src/store/sources/host-values.js";
import { tensorRows } from "../../src/store/sources/source.js";
import { TableReader, tableOf } from "../../src/store/tables.js";
import { fileWith, folderWith } from "../support/folders.js";
import { relativeError } from "../support/numbers.js";
import { safetensorsBytes } from "../support/safetensors.js";

const product = (shape) => shape.reduce((a, b) => a * b, 1);
const scrambled = (i) => Math.imul(Math.imul(i + 1, 0x9e3779b1) >>> 7, 0x85ebca6b) >>> 24;
const fill = (Type, length, value) => Type.from({ length }, (_, i) => value(i));
/** Exact in bfloat16 and in float16. */
const scaleNumber = (i) => (1 + scrambled(i)) / 1024;

function open(tensors, weight_block_size) {
  const config = { model_type: "llama", quantization_config: { quant_method: "fp8", weight_block_size } };
  const files = { "config.json": JSON.stringify(config), "model.safetensors": safetensorsBytes(tensors) };
  return openCheckpoint(folderWith(files)).tensors;
}

function fp8(shape, scaleShape, [blockRows, blockCols], dtype) {
  const [rows, cols] = shape.slice(-2);
  const codes = fill(Uint8Array, product(shape), (i) => (scrambled(i) % 128 === 127 ? 0 : scrambled(i)));
  const scales = fill(Float32Array, product(scaleShape), scaleNumber);
  const data = dtype === "F32" ? scales : Uint16Array.from(new Uint32Array(scales.buffer), (bits) => bits >>> 16);
  const tensors = [
    { name: "w.weight_scale_inv", shape: scaleShape, dtype, data },
    { name: "w.weight", shape, dtype: "F8_E4M3", data: codes },
  ];
  const values = Float32Array.from(codes, (code, i) => {
    const [matrix, row, col] = [Math.floor(i / cols / rows), Math.floor(i / cols) % rows, i % cols];
    const down = matrix * Math.ceil(rows / blockRows) + Math.floor(row / blockRows);
    return E4M3_VALUES[code] * scales[down * Math.ceil(cols / blockCols) + Math.floor(col / blockCols)];
  });
  return { tensor: open(tensors, [blockRows, blockCols]).get("w.weight"), shape, values };
}

const nibbleAt = (codes, i) => (codes[i >> 1] >> (4 * (i % 2))) & 15;
const fp4At = (codes, i) => [0, 0.5, 1, 1.5, 2, 3, 4, 6][nibbleAt(codes, i) % 8] * (nibbleAt(codes, i) > 8 ? -1 : 1);

function mxfp4(name, [codesName, scalesName], shape, codesShape) {
  const codes = fill(Uint8Array, product(shape) / 2, scrambled);
  const scales = fill(Uint8Array, product(shape) / 32, (i) => 122 + (scrambled(i) % 6));
  const tensors = [
    { name: codesName, shape: codesShape, dtype: "U8", data: codes },
    { name: scalesName, shape: [...shape.slice(0, -1), shape.at(-1) / 32], dtype: "U8", data: scales },
  ];
  const values = fill(Float32Array, product(shape), (i) => fp4At(codes, i) * 2 ** (scales[i >> 5] - 127));
  return { tensor: open(tensors).get(name), shape, values };
}

/** Rows of 304 columns end within a block, and within a word of its scales. */
function nvfp4(shape) {
  const [rows, cols] = shape;
  const codes = fill(Uint8Array, product(shape) / 2, scrambled);
  const scales = fill(Uint8Array, product(shape) / 16, (i) => scrambled(i) % 40);
  const tensors = [
    { name: "w.weight", shape: [rows, cols / 2], dtype: "U8", data: codes },
    { name: "w.weight_scale", shape: [rows, cols / 16], dtype: "F8_E4M3", data: scales },
    { name: "w.weight_scale_2", shape: [], data: Float32Array.of(0.375) },
  ];
  const values = fill(Float32Array, product(shape), (i) => 0.375 * fp4At(codes, i) * E4M3_VALUES[scales[i >> 4]]);
  return { tensor: open(tensors).get("w.weight"), shape, values };
}

function int4(shape) {
  const [rows, cols] = shape;
  const codes = fill(Uint8Array, product(shape) / 2, scrambled);
  const scales = fill(Float32Array, product(shape) / 64, scaleNumber);
  const data = Uint16Array.from(new Uint32Array(scales.buffer), (bits) => bits >>> 16);
  const tensors = [
    { name: "w.weight_packed", shape: [rows, cols / 8], dtype: "I32", data: codes },
    { name: "w.weight_scale", shape: [rows, cols / 64], dtype: "BF16", data },
  ];
  const values = fill(Float32Array, product(shape), (i) => (nibbleAt(codes, i) - 8) * scales[i >> 6]);
  return { tensor: open(tensors).get("w.weight"), shape, values };
}

function grouped(encoding, bits, spareBytes, shape) {
  const [rows, cols] = shape;
  const groups = Math.ceil(cols / 128);
  const rowBytes = groups * 16 * bits + spareBytes;
  const codes = fill(Uint8Array, rows * rowBytes, scrambled);
  const halves = fill(Uint16Array, rows * groups, (i) => floatToHalf(scaleNumber(i)));
  const file = fileWith("trunk.bin", Buffer.concat([codes, new Uint8Array(halves.buffer)]));
  const values = fill(Float32Array, rows * cols, (i) => {
    const [row, col] = [Math.floor(i / cols), i % cols];
    const at = row * rowBytes + ((col * bits) >> 3);
    const code = ((codes[at] | (codes[at + 1] << 8)) >> ((col * bits) % 8)) % 2 ** bits;
    return (bits === 8 ? (code << 24) >> 24 : code - 2 ** (bits - 1)) * scaleNumber(row * groups + (col >> 7));
  });
  const scales = { file, offset: codes.length, bytes: halves.byteLength, valueBytes: 2, blockRows: 1, blockCols: 128 };
  return { tensor: { name: "w", file, offset: 0, bytes: codes.length, encoding, shape, scales }, shape, values };
}

const CASES = Object.entries({
  "FP8 in partial blocks of 128": () => fp8([140, 301], [2, 3], [128, 128], "BF16"),
  "FP8 in blocks of 64, stacked": () => fp8([3, 70, 100], [3, 2, 2], [64, 64], "F32"),
  "FP8 in blocks of 16": () => fp8([40, 42], [3, 3], [16, 16], "F32"),
  "FP8 with a scale for each row": () => fp8([22, 160], [22, 1], [1, 160], "BF16"),
  "FP8 with one scale": () => fp8([22, 160], [], [22, 160], "F32"),
  "MXFP4 in blocks": () => mxfp4("w", ["w_blocks", "w_scales"], [2, 24, 288], [2, 24, 9, 16]),
  "MXFP4 packed": () => mxfp4("w.weight", ["w.weight_packed", "w.weight_scale"], [38, 96], [38, 48]),
  NVFP4: () => nvfp4([38, 304]),
  int4: () => int4([38, 320]),
  Q8G: () => grouped(Q8G, 8, 0, [38, 301]),
  Q4G: () => grouped(Q4G, 4, 0, [38, 149]),
  Q3G: () => grouped(Q3G, 3, 1, [38, 280]),
});

/** Calls `use` with scratch memory in which no byte is zero, so that padding that is never written shows. */
async function withOps(choice, planes, use) {
  const backend = choice.start(1, 1);
  const arena = new Region(1 << 20).allocate(backend);
  arena.views.bytes.fill(255);
  try {
    await use(new Ops(backend.kernels, arena, planes));
  } finally {
    arena.free();
    backend.close();
  }
}

function load(source, ops) {
  const room = (bytes) => ops.tensor(1, Math.ceil(bytes / 4));
  const places = source.extents.map(({ file, offset, bytes }) => {
    const place = room(bytes);
    bytesAt(place, bytes).set(readFileSync(file).subarray(offset, offset + bytes));
    return place;
  });
  const matrix = placeMatrix(source, room(packedBytes(source)));
  source.pack(places, matrix, ops.kernels);
  return matrix;
}

describe.each(CASES)("%s", (_, make) => {
  test("has its logical shape and values, whole and as a table", async () => {
    const { tensor, shape, values } = make();
    const source = tensorRows(tensor);
    expect(tensor.shape).toEqual(shape);
    expect(relativeError(readValues(source), values)).toBe(0);
    await withOps(usableBackends()[0], 0, async (ops) => {
      const reader = new TableReader();
      const out = ops.tensor(2, source.cols);
      await reader.readRows(tableOf(source), [source.rows - 1, 0], out).finally(() => reader.close());
      expect(relativeError(out.floats(0), values.subarray(-source.cols))).toBe(0);
      expect(relativeError(out.floats(1), values.subarray(0, source.cols))).toBe(0);
    });
  });

  test.each(usableBackends())("multiplies every second row on $name, one token as in a tile", async (choice) => {
    const { tensor, values } = make();
    const { rows, cols } = tensorRows(tensor);
    const [, odd] = tensorRows(tensor)
      .sliceRows(2, rows - 2)
      .deinterleave();
    const x = fill(Float32Array, 3 * cols, (i) => scrambled(i + 7) / 128 - 1);
    const expected = fill(Float32Array, odd.rows, (row) =>
      x.subarray(0, cols).reduce((sum, value, col) => sum + value * values[(3 + 2 * row) * cols + col], 0),
    );
    for (const [planes, limit] of [1e-6, 2e-2, 1e-4].entries()) {
      await withOps(choice, planes, (ops) => {
        const matrix = load(odd, ops);
        const input = ops.upload(x, cols);
        const alone = ops.linear(input.sliceRows(0, 1), matrix).floats(0);
        expect(relativeError(alone, expected)).toBeLessThan(limit);
        expect(ops.linear(input, matrix).floats(0)).toEqual(alone);
      });
    }
  });
});

test("the even and the odd rows together need the room of one read", () => {
  const source = tensorRows(fp8([140, 301], [2, 3], [128, 128], "BF16").tensor);
  expect(roomToRead(source.deinterleave().flatMap(({ extents }) => extents))).toBe(roomToRead(source.extents));
});

test("scales that do not fit their codes are refused by name", () => {
  expect(() => fp8([140, 301], [3, 3], [128, 128], "F32")).toThrow(/w\.weight_scale_inv.*do not fit/);
  expect(() => mxfp4("w", ["w_blocks", "w_scales"], [24, 64], [12, 4, 16])).toThrow(/w_scales.*do not fit/);
});
