import type { Tensor } from "../tensor.js";
import type { ComputeQueue } from "./compute-queue.js";
import { launchElements } from "./elements.js";
import { declareKernel } from "./modules.js";

// These mirror native/cuda/modules/soft_cap.cu.
const SOFT_CAP = declareKernel("soft_cap", "soft_cap");
const RECORD_BYTES = 48;

export function softCap(queue: ComputeQueue, x: Tensor, bound: number, out: Tensor): void {
  launchElements(queue, SOFT_CAP, out, RECORD_BYTES).tensor(x).tensor(out).whole(out.rows).real(bound);
}
