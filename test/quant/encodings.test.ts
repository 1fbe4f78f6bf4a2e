import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { decode } from "../../src/quant/encoding.js";
import { ENCODINGS, ggmlEncoding } from "../../src/quant/encodings.js";
import { fixture, readFloats } from "../support/files.js";

const { types } = JSON.parse(readFileSync(fixture("quant", "index.json"), "utf8"));

function decodeBytes(encoding, bytes) {
  const out = new Float32Array((bytes.length / encoding.blockBytes) * encoding.blockValues);
  // Blocks need not be aligned.
  decode(encoding, new DataView(Uint8Array.from([0, ...bytes]).buffer), 1, out);
  return out;
}

test.each(Object.entries(types))("%s decodes to exactly what ggml gives", (name, type) => {
  const encoding = ggmlEncoding(type.ggml_type);
  expect(encoding).toBe(ENCODINGS[name]);
  expect(encoding).toMatchObject({ name, blockValues: type.block_values, blockBytes: type.block_bytes });
  const actual = decodeBytes(encoding, readFileSync(fixture("quant", `${name}.bin`)));
  const expected = readFloats(fixture("quant", `${name}.f32`));
  expect(actual.length).toBe(expected.length);
  expect(actual.findIndex((value, i) => value !== expected[i])).toBe(-1);
});

test("e4m3 has subnormals, reaches 448 and has no infinity", () => {
  const values = decodeBytes(ENCODINGS.F8_E4M3, [0x00, 0x01, 0x08, 0x38, 0xbc, 0x78, 0x7e, 0x7f]);
  expect([...values]).toEqual([0, 2 ** -9, 2 ** -6, 1, -1.5, 256, 448, Number.NaN]);
});

test.each([
  ["U8", Uint8Array.of(200)],
  ["I8", Int8Array.of(-100)],
  ["I32", Int32Array.of(-70000)],
  ["I64", BigInt64Array.of(-(2n ** 40n))],
  ["F32", Float32Array.of(0.1)],
])("%s decodes as a number", (name, array) => {
  expect([...decodeBytes(ENCODINGS[name], new Uint8Array(array.buffer))]).toEqual([Number(array[0])]);
});
