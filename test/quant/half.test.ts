import { expect, test } from "vitest";
import { floatToHalf, halfToFloat } from "../../src/quant/half.js";

const belowLargest = Array.from({ length: 0x7bff }, (_, bits) => bits);

test("known halves have their values", () => {
  const halves = [0x8000, 1, 0x400, 0x3c00, 0xc100, 0x7bff, 0xfc00, 0x7e00];
  expect(halves.map(halfToFloat)).toEqual([-0, 2 ** -24, 2 ** -14, 1, -2.5, 65504, -Infinity, Number.NaN]);
});

test("finite halves survive a round trip", () => {
  const halves = belowLargest.flatMap((bits) => [bits, bits | 0x8000]);
  expect(halves.filter((bits) => floatToHalf(halfToFloat(bits)) !== bits)).toEqual([]);
});

test("a value between two halves goes to the nearer, and a tie to the even one", () => {
  const wrong = belowLargest.filter((bits) => {
    const at = (share) => floatToHalf(halfToFloat(bits) * (1 - share) + halfToFloat(bits + 1) * share);
    return at(0.499) !== bits || at(0.501) !== bits + 1 || at(0.5) !== bits + (bits & 1);
  });
  expect(wrong).toEqual([]);
});

test("large values saturate, and NaN stays NaN", () => {
  const values = [65520, 1e30, -Infinity, Number.NaN];
  expect(values.map(floatToHalf).map(halfToFloat)).toEqual([65504, 65504, -65504, Number.NaN]);
});
