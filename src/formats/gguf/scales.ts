// A GGUF keeps the factor of an NVFP4 or FP8 matrix in a tensor of its own, and leaves that out where it is 1.
import { NVFP4, NVFP4_SCALED } from "../../quant/nvfp4.js";
import { F8_E4M3, F32 } from "../../quant/plain.js";
import { FP8_128 } from "../../quant/scaled.js";
import type { TensorLocation } from "../checkpoint.js";
import { scalesMisfit } from "../refusals.js";

const JOINED = new Map([
  [NVFP4, NVFP4_SCALED],
  [F8_E4M3, FP8_128],
]);

/** Replaces each such matrix and its `.scale` by one tensor. A stack has a factor for each of its matrices. */
export function joinFactors(tensors: Map<string, TensorLocation>): void {
  for (const codes of [...tensors.values()]) {
    const encoding = JOINED.get(codes.encoding);
    if (!encoding || codes.shape.length < 2) continue;
    const [rows, cols] = codes.shape.slice(-2);
    const whole = { blockRows: rows, blockCols: Math.ceil(cols / encoding.blockValues) * encoding.blockValues };
    const factors = tensors.get(`${codes.name.replace(/\.weight$/, "")}.scale`);
    if (factors) {
      const matrices = codes.shape.slice(0, -2).reduce((a: number, b: number): number => a * b, 1);
      if (factors.encoding !== F32 || factors.bytes !== matrices * F32.blockBytes) throw scalesMisfit(codes, factors);
      const { file, offset, bytes } = factors;
      tensors.delete(factors.name);
      tensors.set(codes.name, { ...codes, encoding, scales: { file, offset, bytes, valueBytes: 4, ...whole } });
    } else if (encoding === FP8_128) {
      const scales = { file: codes.file, offset: codes.offset, bytes: 0, valueBytes: 0, factor: 1, ...whole };
      tensors.set(codes.name, { ...codes, encoding, scales });
    }
  }
}
