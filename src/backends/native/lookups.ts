import type { VqCodec, VqShape } from "../../quant/vq.js";
import { type Codebooks, slotsOf } from "../codebooks.js";
import type { Kernels, Operand, Product } from "../kernels.js";
import type { Matrix } from "../matrix.js";
import type { Span } from "../memory.js";
import type { Addon, Call } from "./addon.js";

interface LookupKernels extends Pick<Kernels, "packCells" | "tabulate"> {
  /** `multiply`, for vector-quantised matrices. */
  lookUp(products: readonly Product[]): void;
}

function codebooksOf({ codebooks }: Operand): Codebooks {
  if (!codebooks) throw new RangeError("A vector-quantised matrix needs an operand with its codebooks.");
  return codebooks;
}

/** The jobs of native/jobs/lookups.c. `job` begins the arguments of one on `call`. */
export function lookupKernels(addon: Addon, call: Call, job: () => Call): LookupKernels {
  const addCodec = (codec: VqCodec): Call => call.number(codec.stages).number(slotsOf(codec));
  const addMatrix = (matrix: Matrix): Call =>
    addCodec((matrix as Matrix & VqShape).encoding.codec)
      .number(matrix.rows)
      .number(matrix.cols)
      .span(matrix);
  const addInput = (input: Operand): Call =>
    call.tensor(codebooksOf(input).entries).number(input.planes).tensor(input.values).tensor(input.tables);

  return {
    packCells(cells: Span, scales: Span, out: Matrix): void {
      job();
      addMatrix(out).span(cells).span(scales).run(addon.pack_cells);
    },
    tabulate(input: Operand): void {
      job();
      addCodec(codebooksOf(input).codec);
      addInput(input).run(addon.tabulate);
    },
    lookUp(products: readonly Product[]): void {
      job().number(products.length);
      for (const { matrix, input, selection, out } of products) {
        addMatrix(matrix);
        addInput(input).tensor(selection).tensor(out);
      }
      call.run(addon.look_up);
    },
  };
}
