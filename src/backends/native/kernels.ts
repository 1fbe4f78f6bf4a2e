import type { Encoder } from "../../quant/encoders.js";
import { isVq } from "../../quant/vq.js";
import { baselineKernels } from "../baseline/index.js";
import type {
  Attending,
  CodebookSearch,
  DeltaRule,
  Gate,
  Indexing,
  Kernels,
  KeySelection,
  KvCache,
  Planes,
  Product,
} from "../kernels.js";
import { type Matrix, type ScaleGrid, takesPlanes } from "../matrix.js";
import type { Span } from "../memory.js";
import type { Tensor } from "../tensor.js";
import { type Addon, Call, type InstructionSet } from "./addon.js";
import { sendGrids } from "./grids.js";
import { lookupKernels } from "./lookups.js";

/** As many as the argument list has room for. */
const PRODUCTS_PER_CALL = 1024;
const NO_WINDOW = 2 ** 31 - 1;

/** A `gate_function` of native/kernels/table.h. */
function gateArguments(gate: Gate): [kind: number, first: number, second: number] {
  if (typeof gate === "string") return [gate === "silu" ? 0 : 1, 0, 0];
  return gate.kind === "situ" ? [2, gate.gateBound, gate.valueBound] : [3, gate.limit, gate.sharpness];
}

function inCalls(products: readonly Product[], run: (some: readonly Product[]) => void): void {
  for (let i = 0; i < products.length; i += PRODUCTS_PER_CALL) {
    run(products.length > PRODUCTS_PER_CALL ? products.slice(i, i + PRODUCTS_PER_CALL) : products);
  }
}

/** The baseline's table with the addon's jobs laid over it. The order of arguments is that of native/jobs. */
export function nativeKernels(addon: Addon, set: InstructionSet, processor: number): Kernels {
  const call = new Call(addon);
  sendGrids(addon, call, processor);
  const encodings = new Map(set.encodings.map((name: string, index: number) => [name, index]));
  const job = (): Call => call.with(processor);
  const { lookUp, ...lookups } = lookupKernels(addon, call, job);
  const rowJob = (x: Tensor, out: Tensor): Call => job().tensor(x).tensor(out);
  // An encoding with only a block decoder keeps its stored order, and the baseline multiplies it.
  const isNative = (matrix: Matrix): boolean => encodings.has(matrix.encoding.name);
  const isNativeProduct = ({ matrix }: Product): boolean => isNative(matrix);

  const addMatrix = (matrix: Matrix): Call =>
    call
      .number(encodings.get(matrix.encoding.name) ?? -1)
      .number(matrix.rows)
      .number(matrix.cols)
      .span(matrix);

  function addScales(grid: ScaleGrid | undefined): Call {
    if (!grid) return call.number(0);
    call.number(grid.valueBytes).number(grid.blockRows).number(grid.blockCols).number(grid.matrixRows);
    return call.number(grid.firstRow).number(grid.rowStep).span(grid);
  }

  const cacheJob = (cache: KvCache, position: number): Call =>
    job()
      .number(cache.heads)
      .number(cache.capacity)
      .number(cache.keySize)
      .number(cache.valueAt)
      .number(cache.valueSize)
      .number(cache.valueBytes)
      .span(cache)
      .number(position);

  function multiplyNative(products: readonly Product[]): void {
    job().number(products.length);
    for (const { matrix, input, selection, out } of products) {
      const planes = takesPlanes(matrix) ? input.planes : 0;
      addMatrix(matrix)
        .number(planes)
        .tensor(planes ? input.quantized : input.values)
        .tensor(selection)
        .tensor(out);
    }
    call.run(addon.multiply);
  }

  return {
    ...baselineKernels,
    ...lookups,
    checksum(span: Span, bytes: number): number {
      const crc = call.with(bytes).span(span).run(addon.checksum);
      return crc >= 0 ? crc : baselineKernels.checksum(span, bytes);
    },
    pack(source: Span, rowStride: number, out: Matrix, scales?: ScaleGrid): void {
      if (isNative(out)) {
        job();
        addMatrix(out);
        addScales(scales).number(rowStride).span(source).run(addon.pack);
      } else baselineKernels.pack(source, rowStride, out, scales);
    },
    packColumns(source: Span, columnStride: number, rowStride: number, out: Matrix): void {
      job();
      addMatrix(out).number(columnStride).number(rowStride).span(source).run(addon.pack_columns);
    },
    encode(matrix: Matrix, { bits, peakCodes }: Encoder, out: Span): void {
      job();
      addMatrix(matrix).number(bits).number(peakCodes.length);
      for (const code of peakCodes) call.number(code);
      call.span(out).run(addon.encode);
    },
    quantize(x: Tensor, planes: Planes, out: Tensor): void {
      job().tensor(x).number(planes).tensor(out).run(addon.quantize);
    },
    multiply(products: readonly Product[]): void {
      if (products.every(isNativeProduct)) {
        inCalls(products, multiplyNative);
        return;
      }
      inCalls(products.filter(isNativeProduct), multiplyNative);
      inCalls(
        products.filter(({ matrix }) => isVq(matrix)),
        lookUp,
      );
      baselineKernels.multiply(products.filter(({ matrix }) => !isNative(matrix) && !isVq(matrix)));
    },
    searchCodebooks(vectors: Tensor, { books, stages, indexBits, beam }: CodebookSearch, cells: Tensor): void {
      job().tensor(vectors).tensor(books).tensor(cells).number(stages).number(indexBits).number(beam);
      call.run(addon.search_codebooks);
    },
    norm(x: Tensor, weight: Tensor, width: number, epsilon: number, out: Tensor): void {
      rowJob(x, out).tensor(weight).number(width).number(epsilon).run(addon.norm);
    },
    mix(a: Tensor, aScale: number, b: Tensor, bScale: number, out: Tensor): void {
      rowJob(a, out).tensor(b).number(aScale).number(bScale).run(addon.mix);
    },
    gate(kind: Gate, gate: Tensor, x: Tensor, out: Tensor): void {
      const [code, first, second] = gateArguments(kind);
      rowJob(x, out).tensor(gate).number(code).number(first).number(second).run(addon.gate);
    },
    rotate(x: Tensor, angles: Tensor, headSize: number, adjacent: boolean): void {
      rowJob(angles, x).number(headSize).number(Number(adjacent)).run(addon.rotate);
    },
    decay(x: Tensor, bias: Tensor, rate: Tensor, out: Tensor, floor = 0): void {
      rowJob(x, out).tensor(bias).tensor(rate).number(floor).run(addon.decay);
    },
    blend(x: Tensor, probe: Tensor, epsilon: number, out: Tensor): void {
      rowJob(x, out).tensor(probe).number(epsilon).run(addon.blend);
    },
    sumRows(x: Tensor, rows: Tensor, weights: Tensor, out: Tensor): void {
      rowJob(x, out).tensor(weights).tensor(rows).run(addon.sum_rows);
    },
    convolve(x: Tensor, weight: Tensor, history: Tensor, out: Tensor): void {
      job().tensor(x).tensor(weight).tensor(history).tensor(out).run(addon.convolve);
    },
    deltaRule({ q, k, v, decay, beta, state, keyHeads }: DeltaRule, out: Tensor): void {
      job().tensor(q).tensor(k).tensor(v).tensor(decay).tensor(beta).tensor(state).tensor(out).tensor(keyHeads);
      call.run(addon.delta_rule);
    },
    storeKeys(x: Tensor, cache: KvCache, position: number, at: number): void {
      cacheJob(cache, position).number(at).tensor(x).run(addon.store_keys);
    },
    selectKeys({ cache, position, queries, weights }: Indexing, { groups, groupSize }: KeySelection): void {
      cacheJob(cache, position).tensor(queries).tensor(weights).tensor(groups).number(groupSize).run(addon.select_keys);
    },
    attend({ cache, position, queries, scale, window = NO_WINDOW, sinks, selection }: Attending, out: Tensor): void {
      cacheJob(cache, position).number(window).number(scale).tensor(queries).tensor(sinks).tensor(out);
      call
        .tensor(selection?.groups)
        .number(selection?.groupSize ?? 1)
        .run(addon.attend);
    },
  };
}
