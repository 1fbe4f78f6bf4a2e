import { roundUp } from "../memory.js";
import type { StreamWeighing } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, WARP } from "./compute-queue.js";
import { launchElements } from "./elements.js";
import { declareKernel } from "./modules.js";

// These mirror native/cuda/modules/streams.cu.
const COMBINE = declareKernel("streams", "combine_streams");
const WEIGH = declareKernel("streams", "weigh_streams");
const COMBINATION_BYTES = 64;
const WEIGHING_BYTES = 80;

export function combine(queue: ComputeQueue, x: Tensor, weights: Tensor, width: number, out: Tensor): void {
  const record = launchElements(queue, COMBINE, out, COMBINATION_BYTES);
  record.tensor(x).tensor(weights).tensor(out).whole(out.rows).whole(width);
}

export function weighStreams(queue: ComputeQueue, logits: Tensor, weighing: StreamWeighing, out: Tensor): void {
  const { streams, scale, bias, rounds, epsilon } = weighing;
  const record = queue.launch(WEIGH, out.rows, 1, 1, roundUp(streams * streams, WARP), WEIGHING_BYTES);
  record.tensor(logits).tensor(scale).tensor(bias).tensor(out).whole(streams).whole(rounds).real(epsilon);
}
