import { test } from "vitest";
import { packedBytes, placeMatrix } from "../../src/backends/matrix.js";
import { advance } from "../../src/backends/memory.js";
import { BF16, F32 } from "../../src/quant/plain.js";
import { expectLikeBaseline } from "./compare.js";

test.each([BF16, F32])("packColumns gives the baseline's $name matrix", (encoding) => {
  expectLikeBaseline((bench) => {
    const shape = { encoding, rows: bench.pick(16, 128, bench.size(300)), cols: bench.size(70) };
    const [step, bytes] = [bench.size(3), encoding.blockBytes];
    const columnStride = (shape.rows * step + bench.pick(0, 3)) * bytes;
    const source = advance(bench.reserve(shape.cols * columnStride + bytes), bench.pick(0, bytes));
    for (let column = 0; column < shape.cols; column++) {
      for (let row = 0; row < shape.rows; row++) {
        const value = new Uint8Array(Float32Array.of(bench.random() - 0.5).buffer).subarray(4 - bytes);
        bench.put(source.offset + column * columnStride + row * step * bytes, value);
      }
    }
    const matrix = placeMatrix(shape, bench.scratch(packedBytes(shape)));
    bench.kernels.packColumns(source, columnStride, step * bytes, matrix);
    const input = bench.operand(bench.input(bench.pick(1, 5), shape.cols), 0);
    bench.kernels.multiply([{ matrix, input, out: bench.output(input.values.rows, shape.rows) }]);
  });
});
