import type { Encoder } from "../../quant/encoders.js";
import { experts } from "../baseline/experts.js";
import { baselineKernels } from "../baseline/index.js";
import type { KernelCall, Kernels } from "../kernels.js";
import { callKernel, kernelsCalling, listArguments } from "../kernels.js";
import type { Matrix, ScaleGrid } from "../matrix.js";
import type { Span } from "../memory.js";
import type { CodebookSearch, Product } from "../operands.js";
import type { Tensor } from "../tensor.js";
import type { Addon } from "./addon.js";
import type { Call } from "./call.js";
import type { Jobs } from "./jobs.js";

/** As many as the argument list has room for. */
const PRODUCTS_PER_CALL = 512;

function writeScales(call: Call, grid: ScaleGrid | undefined): Call {
  if (!grid) return call.count(0);
  call
    .count(1)
    .count(grid.valueBytes)
    .real(grid.factor ?? 1)
    .count(grid.blockRows)
    .count(grid.blockCols)
    .count(grid.matrixRows);
  return call.count(grid.firstRow).count(grid.rowStep).span(grid);
}

/** The baseline's table with the addon's jobs laid over it. */
export function nativeKernels(addon: Addon, call: Call, jobs: Jobs, processor: number): Kernels {
  const job = (): Call => call.with(processor);

  function run(kernelCall: KernelCall): unknown {
    const index = jobs.indexOf(kernelCall);
    if (index < 0) {
      return kernelCall.kernel === "experts"
        ? experts(kernels, ...kernelCall.args)
        : callKernel(baselineKernels, kernelCall);
    }
    listArguments(kernelCall, job().count(index));
    return call.run(addon.run_job);
  }

  const kernels: Kernels = {
    ...baselineKernels,
    ...kernelsCalling(run),
    multiply(products: readonly Product[]): void {
      const native = products.filter(({ matrix }: Product): boolean => jobs.multiplies(matrix));
      for (let first = 0; first < native.length; first += PRODUCTS_PER_CALL) {
        run({ kernel: "multiply", args: [native.slice(first, first + PRODUCTS_PER_CALL)] });
      }
      if (native.length < products.length) {
        baselineKernels.multiply(products.filter(({ matrix }: Product): boolean => !jobs.multiplies(matrix)));
      }
    },
    checksum(span: Span, bytes: number): number {
      const crc = call.with(bytes).span(span).run(addon.checksum);
      return crc >= 0 ? crc : baselineKernels.checksum(span, bytes);
    },
    pack(source: Span, rowStride: number, out: Matrix, scales?: ScaleGrid): void {
      if (jobs.multiplies(out)) writeScales(job().matrix(out), scales).count(rowStride).span(source).run(addon.pack);
      else baselineKernels.pack(source, rowStride, out, scales);
    },
    packColumns(source: Span, columnStride: number, rowStride: number, out: Matrix): void {
      job().matrix(out).count(columnStride).count(rowStride).span(source).run(addon.pack_columns);
    },
    packCells(cells: Span, scales: Span, out: Matrix): void {
      job().matrix(out).span(cells).span(scales).run(addon.pack_cells);
    },
    encode(matrix: Matrix, { bits, peakCodes }: Encoder, out: Span): void {
      job().matrix(matrix).count(bits).count(peakCodes.length);
      for (const code of peakCodes) call.real(code);
      call.span(out).run(addon.encode);
    },
    searchCodebooks(vectors: Tensor, { books, stages, indexBits, beam }: CodebookSearch, cells: Tensor): void {
      job().tensor(vectors).tensor(books).tensor(cells).count(stages).count(indexBits).count(beam);
      call.run(addon.search_codebooks);
    },
  };
  return kernels;
}
