import { isVq } from "../../quant/vq.js";
import type { KernelCall, KernelName } from "../kernels.js";
import { KERNEL_NAMES } from "../kernels.js";
import type { MatrixShape } from "../matrix.js";
import type { Product } from "../operands.js";
import type { Addon, InstructionSet } from "./addon.js";

const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter: string) => `_${letter.toLowerCase()}`);

/** Which calls the addon can run. A kernel's job has its name: `sumRows` is `sum_rows`. */
export class Jobs {
  private readonly indices: ReadonlyMap<KernelName, number>;

  constructor(
    addon: Addon,
    private readonly set: InstructionSet,
  ) {
    const names = addon.pass_jobs(0);
    this.indices = new Map(KERNEL_NAMES.map((kernel: KernelName) => [kernel, names.indexOf(snakeCase(kernel))]));
  }

  /** An encoding with only a block decoder keeps its stored order, and the baseline multiplies it. */
  readonly multiplies = (shape: MatrixShape): boolean =>
    isVq(shape) || this.set.encodings.includes(shape.encoding.name);

  /** The index of the job that runs a call, or -1 if the baseline must. */
  indexOf({ kernel, args }: KernelCall): number {
    if (kernel === "multiply" && !args[0].every(({ matrix }: Product) => this.multiplies(matrix))) return -1;
    if (kernel === "experts" && !args[1].format.shapes.every(this.multiplies)) return -1;
    return this.indices.get(kernel) ?? -1;
  }
}
