// Quantised safetensors keep a matrix as two or three tensors: its codes and its scales. Here they become one again.
import { readExactly, withFile } from "../../platform/files.js";
import { decode, type Encoding } from "../../quant/encoding.js";
import { NVFP4_GROUP, NVFP4_PAIRS } from "../../quant/nvfp4.js";
import { BF16, F8_E4M3, F8_E8M0, F16, F32, I8, I32, U8 } from "../../quant/plain.js";
import { FP8_4, FP8_32, FP8_128, INT4_BF16, INT4_F16, INT4_F32, MXFP4_PAIRS } from "../../quant/scaled.js";
import type { Scales, TensorLocation } from "../checkpoint.js";
import { damaged, quoted, scalesMisfit, unsupportedType } from "../refusals.js";
import type { Quantisation } from "./quantisation.js";
import type { CompactTensors } from "./table.js";

type Joined = Pick<TensorLocation, "encoding" | "shape"> & { readonly scales: Scales };
type Join = (codes: TensorLocation, scales: TensorLocation, stated: Quantisation) => Joined;

/** Powers of two. Older files have no type for them. */
const EXPONENTS = [F8_E8M0, U8];
const INT4_BY_SCALE = new Map<Encoding, Encoding>([
  [BF16, INT4_BF16],
  [F16, INT4_F16],
  [F32, INT4_F32],
]);

const product = (sizes: readonly number[]): number => sizes.reduce((a: number, b: number): number => a * b, 1);

function scalesOf({ file, offset, bytes, encoding }: TensorLocation, blockRows: number, blockCols: number): Scales {
  return { file, offset, bytes, valueBytes: encoding.blockBytes, blockRows, blockCols };
}

const wrongType = ({ file, name, encoding }: TensorLocation): Error =>
  unsupportedType(file, name, quoted(encoding.name));

/** How many of `size` rows or columns share each of `count` scales. Only a stated block may be partial at the end. */
function blockSize(size: number, count: number, stated: unknown): number | undefined {
  // Any block that holds them all would do. This one has the fewest scales in memory.
  if (count === 1) return Math.ceil(size / FP8_128.blockValues) * FP8_128.blockValues;
  if (Number.isInteger(stated) && Math.ceil(size / (stated as number)) === count) return stated as number;
  return size % count === 0 ? size / count : undefined;
}

/** Each matrix of a stack has a grid of scales, or one for each row, or only one. */
const joinFp8: Join = (codes, scales, { block }) => {
  if (![BF16, F32, ...EXPONENTS].includes(scales.encoding)) throw wrongType(scales);
  const stack = codes.shape.slice(0, -2);
  const [rows = 0, cols = 0] = codes.shape.slice(-2);
  const grid = scales.shape.slice(stack.length);
  // ModelOpt follows each axis by one of length 1.
  const [down = 1, across = 1] = grid.length === 4 ? [grid[0], grid[2]] : grid;
  const blockRows = blockSize(rows, down, block[0]);
  const blockCols = blockSize(cols, across, block[1]);
  if (!blockRows || !blockCols || product(scales.shape) !== product(stack) * down * across)
    throw scalesMisfit(codes, scales);
  const encoding = [FP8_128, FP8_32, FP8_4].find(({ blockValues }): boolean => blockCols % blockValues === 0);
  if (!encoding) throw unsupportedType(codes.file, codes.name, `FP8 in blocks of ${blockCols} columns`);
  return { encoding, shape: codes.shape, scales: scalesOf(scales, blockRows, blockCols) };
};

const hasSameRows = (codes: TensorLocation, { shape }: TensorLocation): boolean =>
  shape.slice(0, -1).every((size: number, axis: number): boolean => size === codes.shape[axis]);

/** MXFP4 or NVFP4. The scales give the shape, since the codes' last axis may or may not be cut into blocks. */
const joinFp4: Join = (codes, scales) => {
  if (![F8_E4M3, ...EXPONENTS].includes(scales.encoding)) throw wrongType(scales);
  const [encoding, group] =
    scales.encoding === F8_E4M3 ? [NVFP4_PAIRS, NVFP4_GROUP] : [MXFP4_PAIRS, MXFP4_PAIRS.blockValues];
  if (!hasSameRows(codes, scales) || 2 * codes.bytes !== scales.bytes * group) throw scalesMisfit(codes, scales);
  const shape = [...scales.shape.slice(0, -1), (scales.shape.at(-1) ?? 1) * group];
  return { encoding, shape, scales: scalesOf(scales, 1, group) };
};

/** Eight codes to a 32-bit word. */
const joinInt4: Join = (codes, scales, { group }) => {
  const encoding = INT4_BY_SCALE.get(scales.encoding);
  if (!encoding) throw wrongType(scales);
  const cols = 8 * (codes.shape.at(-1) ?? 0);
  const blockCols = blockSize(cols, scales.shape.at(-1) ?? 1, group);
  if (!blockCols || scales.shape.length !== codes.shape.length || !hasSameRows(codes, scales))
    throw scalesMisfit(codes, scales);
  if (blockCols % encoding.blockValues !== 0)
    throw unsupportedType(codes.file, codes.name, `int4 in groups of ${blockCols}`);
  return { encoding, shape: [...codes.shape.slice(0, -1), cols], scales: scalesOf(scales, 1, blockCols) };
};

/** How the names of a matrix's codes, of its scales and of the matrix itself end. */
const PAIRS: readonly { stored: Encoding; codes: string; scales: string; joined: string; join: Join }[] = [
  { stored: F8_E4M3, codes: "", scales: "_scale_inv", joined: "", join: joinFp8 },
  { stored: F8_E4M3, codes: "", scales: "_scale", joined: "", join: joinFp8 },
  { stored: F8_E4M3, codes: ".weight", scales: ".scale", joined: ".weight", join: joinFp8 },
  { stored: U8, codes: "_blocks", scales: "_scales", joined: "", join: joinFp4 },
  { stored: U8, codes: "_packed", scales: "_scale", joined: "", join: joinFp4 },
  { stored: U8, codes: ".weight", scales: ".weight_scale", joined: ".weight", join: joinFp4 },
  { stored: U8, codes: ".weight", scales: ".scale", joined: ".weight", join: joinFp4 },
  { stored: I8, codes: ".weight", scales: ".scale", joined: ".weight", join: joinFp4 },
  { stored: I32, codes: "_packed", scales: "_scale", joined: "", join: joinInt4 },
];

function readNumber({ file, offset, bytes, encoding }: TensorLocation): number {
  const [stored, value] = [new Uint8Array(bytes), new Float32Array(1)];
  withFile(file, (fd: number): void => readExactly(fd, stored, offset, file));
  decode(encoding, new DataView(stored.buffer), 0, value);
  return value[0];
}

/** Takes an NVFP4 matrix's third tensor from the table. ModelOpt multiplies by it, and compressed-tensors divides. */
function takeFactor(tensors: CompactTensors, matrix: TensorLocation, isReadable: boolean): number {
  const divisor = tensors.take(`${matrix.name}_global_scale`);
  const stored = divisor ?? tensors.take(`${matrix.name}_scale_2`);
  if (!stored) return 1;
  if (![F32, BF16, F16].includes(stored.encoding)) throw wrongType(stored);
  if (product(stored.shape) !== 1) throw unsupportedType(stored.file, matrix.name, "NVFP4 with several tensor scales");
  const value = isReadable ? readNumber(stored) : 1;
  const factor = Math.fround(divisor ? 1 / value : value);
  if (!Number.isFinite(factor)) throw damaged(stored.file, `the scale ${quoted(stored.name)} is ${value}`);
  return factor;
}

/**
 * Replaces each pair in the table by one tensor, with the name and the shape of the matrix that it stands for.
 * `isReadable` is false where the files end after their headers.
 */
export function joinScales(tensors: CompactTensors, stated: Quantisation, isReadable: boolean): void {
  for (const codes of tensors.values()) {
    for (const pair of PAIRS) {
      if (codes.encoding !== pair.stored || !codes.name.endsWith(pair.codes)) continue;
      const stem = codes.name.slice(0, codes.name.length - pair.codes.length);
      const scales = tensors.take(stem + pair.scales);
      if (!scales) continue;
      const { file, offset, bytes } = codes;
      const { encoding, shape, scales: grid } = pair.join(codes, scales, stated);
      const matrix = { name: stem + pair.joined, file, offset, bytes, encoding, shape, scales: grid };
      if (matrix.encoding === NVFP4_PAIRS)
        matrix.scales = { ...matrix.scales, factor: takeFactor(tensors, matrix, isReadable) };
      // It only repeats the shape.
      if (pair.stored === I32) tensors.take(`${stem}_shape`);
      if (stated.isSymmetric) tensors.take(`${matrix.name}_zero_point`);
      if (matrix.name !== codes.name) tensors.take(codes.name);
      tensors.set(matrix.name, matrix);
      break;
    }
  }
  tensors.compact();
}
