import type { DeviceKernels } from "../../gpu/device.js";
import { lacksPooledHeads } from "../../gpu/key-sources.js";
import type { KernelCall } from "../../kernels.js";
import type { KvCache, Product } from "../../operands.js";
import type { Launcher } from "../launcher.js";
import { attend, attendPooled, MAX_KEY_SIZE, MAX_VALUE_SIZE } from "./attention.js";
import { storeKeys } from "./cache.js";
import { MAX_SCORED_GROUPS, selectKeys } from "./key-selection.js";
import { poolKeys } from "./pooling.js";
import { decoderOf, MAX_MATRIX_ROWS, multiplier } from "./products.js";
import { convolve, deltaRule, MAX_DELTA_KEY_SIZE } from "./recurrence.js";
import { agreement, blend, center, MAX_BLENDED_RUNS, norm } from "./reductions.js";
import { decay, gate, mix, rotate, softCap, sumRows } from "./rowwise.js";
import { combine, weighStreams } from "./streams.js";

/** Products use the activations themselves, as float32, at every precision. */
export const kernelsOn = (launch: Launcher): Partial<DeviceKernels> => ({
  quantize(): void {},
  tabulate(): void {},
  multiply: multiplier(launch),
  norm: norm.bind(undefined, launch),
  mix: mix.bind(undefined, launch),
  gate: gate.bind(undefined, launch),
  rotate: rotate.bind(undefined, launch),
  softCap: softCap.bind(undefined, launch),
  center: center.bind(undefined, launch),
  agreement: agreement.bind(undefined, launch),
  decay: decay.bind(undefined, launch),
  blend: blend.bind(undefined, launch),
  combine: combine.bind(undefined, launch),
  weighStreams: weighStreams.bind(undefined, launch),
  sumRows: sumRows.bind(undefined, launch),
  convolve: convolve.bind(undefined, launch),
  deltaRule: deltaRule.bind(undefined, launch),
  storeKeys: storeKeys.bind(undefined, launch),
  poolKeys: poolKeys.bind(undefined, launch),
  selectKeys: selectKeys.bind(undefined, launch),
  attend: attend.bind(undefined, launch),
  attendPooled: attendPooled.bind(undefined, launch),
});

const beyond = (size: number, most: number, what: string): string | undefined =>
  size > most ? `${what} of more than ${most}` : undefined;

const lacksProduct = ({ matrix }: Product): string | undefined =>
  decoderOf(matrix)
    ? beyond(matrix.rows, MAX_MATRIX_ROWS, "matrices with a height")
    : `${matrix.encoding.name} products`;

const lacksHeads = ({ keySize, valueSize }: KvCache): string | undefined =>
  beyond(keySize, MAX_KEY_SIZE, "attention keys") ?? beyond(valueSize, MAX_VALUE_SIZE, "attention values");

export function lacks({ kernel, args }: KernelCall): string | undefined {
  switch (kernel) {
    case "multiply":
      return args[0].map(lacksProduct).find(Boolean);
    case "attend":
      return lacksHeads(args[0].cache);
    case "attendPooled":
      return lacksHeads(args[0].cache) ?? lacksPooledHeads(args[0]);
    case "selectKeys":
      return beyond(args[0].cache.capacity, MAX_SCORED_GROUPS, "key indexes");
    case "deltaRule":
      return beyond(args[0].state.rows / args[0].beta.cols, MAX_DELTA_KEY_SIZE, "delta-rule keys");
    case "blend":
      return beyond(args[0].cols / args[3].cols, MAX_BLENDED_RUNS, "blends");
    default:
      return undefined;
  }
}
