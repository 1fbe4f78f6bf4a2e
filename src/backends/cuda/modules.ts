import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_FOLDER } from "../../platform/addon.js";
import { DeviceFailure } from "../gpu/device.js";
import { gridWords } from "../native/grids.js";
import type { Context } from "./context.js";

/** An entry of native/cuda/ptx/MODULE.ptx. */
export interface Kernel {
  readonly id: number;
  readonly module: string;
  readonly name: string;
  /** The entry that does the same, with the same grid, on a card without tensor cores. */
  readonly plainName: string;
}

const KERNELS: Kernel[] = [];

export function declareKernel(module: string, name: string, plainName = name): Kernel {
  KERNELS.push({ id: KERNELS.length, module, name, plainName });
  return KERNELS[KERNELS.length - 1];
}

const GRIDS_VARIABLE = "point_grids";
const MODULES_WITH_GRIDS = ["grids", "tiles", "exact"];

function readPtx(module: string): Buffer {
  try {
    return Buffer.concat([readFileSync(join(PACKAGE_FOLDER, "native", "cuda", "ptx", `${module}.ptx`)), Buffer.of(0)]);
  } catch (error) {
    throw new DeviceFailure(`The CUDA kernels cannot be read (${(error as Error).message}). Install tierwise again.`);
  }
}

/** A context's kernels. The driver compiles a module when it first meets it, so each is loaded only once it is used. */
export class Modules {
  private readonly modules = new Map<string, number>();
  private readonly functions: number[] = [];

  constructor(
    private readonly context: Context,
    private readonly stream: number,
  ) {}

  functionOf(id: number): number {
    const { module, name, plainName } = KERNELS[id];
    this.functions[id] ??= this.context.make(
      "cuModuleGetFunction",
      this.modules.get(module) ?? this.load(module),
      this.context.hardware.tensorCores ? name : plainName,
    );
    return this.functions[id];
  }

  private load(name: string): number {
    const module = this.context.make("cuModuleLoadData", readPtx(name));
    this.modules.set(name, module);
    if (MODULES_WITH_GRIDS.includes(name)) this.fillGrids(module);
    return module;
  }

  private fillGrids(module: number): void {
    const { context } = this;
    const size = [0];
    const address = context.make("cuModuleGetGlobal_v2", size, module, GRIDS_VARIABLE);
    const { pointer } = context.pin(size[0]);
    const [all, grids] = [new Int32Array(context.driver.view(pointer, size[0])), gridWords()];
    for (const [kind, words] of grids.entries()) all.set(words, (kind * all.length) / grids.length);
    context.call("cuMemcpyHtoDAsync_v2", address, pointer, size[0], this.stream);
  }
}
