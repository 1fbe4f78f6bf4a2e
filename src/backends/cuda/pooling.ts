import type { Pooling } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { writeCache } from "./attention.js";
import type { ComputeQueue } from "./compute-queue.js";
import { launchElements } from "./elements.js";
import { declareKernel } from "./modules.js";

// These mirror native/cuda/modules/pooling.cu.
const POOL_KEYS = declareKernel("pooling", "pool_keys");
const RECORD_BYTES = 80;

export function poolKeys(queue: ComputeQueue, { cache, position, bias }: Pooling, out: Tensor): void {
  const record = writeCache(launchElements(queue, POOL_KEYS, out, RECORD_BYTES), cache);
  record.tensor(bias).tensor(out).whole(out.rows).whole(position).whole(bias.rows);
}
