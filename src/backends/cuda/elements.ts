import type { Tensor } from "../tensor.js";
import type { ComputeQueue } from "./compute-queue.js";
import type { Kernel } from "./modules.js";
import type { RecordWriter } from "./records.js";

/** As in native/cuda/elements.cuh. */
const THREADS = 256;

/** Launches a kernel with a thread for each number of `out`, and returns the writer of its record. */
export const launchElements = (queue: ComputeQueue, kernel: Kernel, out: Tensor, recordBytes: number): RecordWriter =>
  queue.launch(kernel, Math.ceil((out.rows * out.cols) / THREADS), 1, 1, THREADS, recordBytes);
