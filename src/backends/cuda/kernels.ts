import type { DeviceKernels } from "../gpu/device.js";
import { lacksPooledHeads } from "../gpu/key-sources.js";
import type { KernelCall } from "../kernels.js";
import type { DeltaRule, KvCache, Product } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { attentionKernels, MAX_KEY_SIZE, MAX_SCORED_GROUPS, MAX_VALUE_SIZE } from "./attention.js";
import type { ComputeQueue } from "./compute-queue.js";
import { kernelsFor } from "./encodings.js";
import { declareKernel } from "./modules.js";
import { poolKeys } from "./pooling.js";
import { multiplier } from "./products.js";
import { softCap } from "./soft-cap.js";
import { stepKernels } from "./steps.js";
import { combine, weighStreams } from "./streams.js";

// These mirror native/cuda/modules/recurrence.cu.
const DELTA_RULE = { threads: 256, columns: 32, bytes: 144, shortKeys: 128, longKeys: 256 };
const SHORT_KEYS = declareKernel("recurrence", "delta_rule_128");
const LONG_KEYS = declareKernel("recurrence", "delta_rule_256");

export function cudaKernels(queue: ComputeQueue): Partial<DeviceKernels> {
  return {
    ...stepKernels(queue),
    ...attentionKernels(queue),
    multiply: multiplier(queue),
    softCap: softCap.bind(undefined, queue),
    combine: combine.bind(undefined, queue),
    weighStreams: weighStreams.bind(undefined, queue),
    poolKeys: poolKeys.bind(undefined, queue),
    // Vector-quantised rows are decoded as they are multiplied.
    tabulate(): void {},
    deltaRule({ q, k, v, decay, beta, keyHeads, state }: DeltaRule, out: Tensor): void {
      const { threads, columns, bytes, shortKeys } = DELTA_RULE;
      const keySize = state.rows / beta.cols;
      const kernel = keySize <= shortKeys ? SHORT_KEYS : LONG_KEYS;
      const record = queue.launch(kernel, Math.ceil(state.cols / columns), beta.cols, 1, threads, bytes);
      record.tensor(q).tensor(k).tensor(v).tensor(decay).tensor(beta).tensor(keyHeads).tensor(state).tensor(out);
      record.whole(q.rows).whole(keySize);
    },
  };
}

const beyond = (size: number, most: number, what: string): string | undefined =>
  size > most ? `${what} of more than ${most} numbers` : undefined;
const longKeys = ({ keySize }: KvCache): string | undefined => beyond(keySize, MAX_KEY_SIZE, "keys");
const wideHeads = (cache: KvCache): string | undefined =>
  longKeys(cache) ?? beyond(cache.valueSize, MAX_VALUE_SIZE, "values");

export function lacks({ kernel, args }: KernelCall): string | undefined {
  switch (kernel) {
    case "multiply": {
      const unknown = args[0].find(({ matrix }: Product): boolean => !kernelsFor(matrix.encoding));
      return unknown && `${unknown.matrix.encoding.name} products`;
    }
    case "deltaRule":
      return beyond(args[0].state.rows / args[0].beta.cols, DELTA_RULE.longKeys, "delta-rule keys");
    case "attend":
      return wideHeads(args[0].cache);
    case "attendPooled":
      return wideHeads(args[0].cache) ?? lacksPooledHeads(args[0]);
    case "selectKeys":
      return longKeys(args[0].cache) ?? beyond(args[0].cache.capacity, MAX_SCORED_GROUPS, "selections out");
    default:
      return undefined;
  }
}
