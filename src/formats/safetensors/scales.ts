// Quantised safetensors keep a matrix as two tensors, its codes and its scales. Here they become one again.
import { isRecord } from "../../platform/json.js";
import { BF16, F8_E4M3, F32, U8 } from "../../quant/plain.js";
import { FP8_4, FP8_32, FP8_128, MXFP4_PAIRS } from "../../quant/scaled.js";
import type { Scales, TensorLocation } from "../checkpoint.js";
import { damaged, quoted, unsupportedType } from "../refusals.js";

type Join = (codes: TensorLocation, scales: TensorLocation, statedBlock: readonly unknown[]) => TensorLocation;

const product = (sizes: readonly number[]): number => sizes.reduce((a: number, b: number): number => a * b, 1);

function scalesOf({ file, offset, bytes, encoding }: TensorLocation, blockRows: number, blockCols: number): Scales {
  return { file, offset, bytes, valueBytes: encoding.blockBytes, blockRows, blockCols };
}

const misfit = (codes: TensorLocation, scales: TensorLocation): Error =>
  damaged(
    scales.file,
    `the scales ${quoted(scales.name)}, [${scales.shape.join(", ")}], do not fit a tensor of [${codes.shape.join(", ")}]`,
  );

/** How many of `size` rows or columns share each of `count` scales. Only a stated block may be partial at the end. */
function blockSize(size: number, count: number, stated: unknown): number | undefined {
  // Any block that holds them all would do. This one has the fewest scales in memory.
  if (count === 1) return Math.ceil(size / FP8_128.blockValues) * FP8_128.blockValues;
  if (Number.isInteger(stated) && Math.ceil(size / (stated as number)) === count) return stated as number;
  return size % count === 0 ? size / count : undefined;
}

/** Each matrix of a stack has a grid of scales, or one for each row, or only one. */
const joinFp8: Join = (codes, scales, statedBlock) => {
  if (scales.encoding !== BF16 && scales.encoding !== F32) {
    throw unsupportedType(scales.file, scales.name, quoted(scales.encoding.name));
  }
  const stack = codes.shape.slice(0, -2);
  const [rows = 0, cols = 0] = codes.shape.slice(-2);
  const [down = 1, across = 1] = scales.shape.slice(stack.length);
  const blockRows = blockSize(rows, down, statedBlock[0]);
  const blockCols = blockSize(cols, across, statedBlock[1]);
  if (!blockRows || !blockCols || product(scales.shape) !== product(stack) * down * across) throw misfit(codes, scales);
  const encoding = [FP8_128, FP8_32, FP8_4].find(({ blockValues }): boolean => blockCols % blockValues === 0);
  if (!encoding) throw unsupportedType(codes.file, codes.name, `FP8 in blocks of ${blockCols} columns`);
  return { ...codes, encoding, scales: scalesOf(scales, blockRows, blockCols) };
};

/** The scales give the shape, since the codes' last axis may or may not be cut into blocks. */
const joinMxfp4: Join = (codes, scales) => {
  const { blockValues } = MXFP4_PAIRS;
  if (scales.encoding !== U8) throw unsupportedType(scales.file, scales.name, quoted(scales.encoding.name));
  const outer = scales.shape.slice(0, -1);
  const sameRows = outer.every((size: number, axis: number): boolean => size === codes.shape[axis]);
  if (!sameRows || 2 * codes.bytes !== scales.bytes * blockValues) throw misfit(codes, scales);
  const shape = [...outer, (scales.shape.at(-1) ?? 1) * blockValues];
  return { ...codes, encoding: MXFP4_PAIRS, shape, scales: scalesOf(scales, 1, blockValues) };
};

/** What follows a matrix's own name in the names of its two tensors. */
const PAIRS = [
  { stored: F8_E4M3, codes: "", scales: "_scale_inv", join: joinFp8 },
  { stored: F8_E4M3, codes: "", scales: "_scale", join: joinFp8 },
  { stored: U8, codes: "_blocks", scales: "_scales", join: joinMxfp4 },
  { stored: U8, codes: "_packed", scales: "_scale", join: joinMxfp4 },
];

/** Replaces each pair in the table by one tensor, with the name and the shape of the matrix that it stands for. */
export function joinScales(tensors: Map<string, TensorLocation>, settings: unknown): void {
  const statedBlock = isRecord(settings) && Array.isArray(settings.weight_block_size) ? settings.weight_block_size : [];
  for (const codes of [...tensors.values()]) {
    for (const pair of PAIRS) {
      if (codes.encoding !== pair.stored || !codes.name.endsWith(pair.codes)) continue;
      const name = codes.name.slice(0, codes.name.length - pair.codes.length);
      const scales = tensors.get(name + pair.scales);
      if (!scales) continue;
      tensors.delete(codes.name);
      tensors.delete(scales.name);
      tensors.set(name, { ...pair.join(codes, scales, statedBlock), name });
      break;
    }
  }
}
