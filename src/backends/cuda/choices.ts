// The steps of native/cuda/choices.cuh.
import { type Routes, type Routing, SCORINGS } from "../expert-operands.js";
import { type CardDirectory, type ChosenProduct, SHORTLIST } from "../gpu/card-kernels.js";
import type { CardKernels } from "../gpu/device.js";
import { placeMatrix } from "../matrix.js";
import { Region } from "../memory.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, WARP } from "./compute-queue.js";
import type { Kernel } from "./modules.js";
import { JOB_BYTES, Plan, writeJob } from "./products.js";
import type { RecordWriter } from "./records.js";
import { begin, CHOOSING_KINDS, ceilLog2, numbers } from "./steps.js";

const WARP_BITS = ceilLog2(WARP);
/** Its base is 0, so a job's `weights` is the matrix's offset, to which the card adds the expert's address. */
const NOWHERE = new Region();

/** A warp routes a token, with a lane for each group. */
export const lacksRouting = ({ groups }: Routing): string | undefined =>
  groups && groups.count > WARP ? `routing among more than ${WARP} groups` : undefined;

/** Begins a step's second record, which has no work of its own. */
const second = (record: RecordWriter): RecordWriter => record.whole(0).whole(0).whole(0);

export function choosingKernels(queue: ComputeQueue): Pick<CardKernels, "route" | "shortlist" | "multiplyChosen"> {
  return {
    route(logits: Tensor, routing: Routing, { experts, weights }: Routes): void {
      const { scoring = "softmax", bias, groups = { count: 1, kept: 1 }, renormalize, scale = 1 } = routing;
      const record = begin(queue, CHOOSING_KINDS.route, logits.rows, logits.rows * WARP, WARP_BITS, 2);
      numbers(record, SCORINGS.indexOf(scoring), groups.count, groups.kept, scale);
      record.tensor(experts).tensor(logits).tensor(bias).tensor(weights);
      numbers(second(record), Number(renormalize)).tensor(undefined).tensor(routing.expertScales).tensor(routing.given);
    },

    shortlist(logits: Tensor, out: Tensor): void {
      const work = logits.rows * SHORTLIST.classes * WARP;
      const record = begin(queue, CHOOSING_KINDS.shortlist, logits.rows, work, WARP_BITS);
      numbers(record, SHORTLIST.classes, SHORTLIST.depth).tensor(out).tensor(logits);
    },

    /** A step writes a job for each choice, from one pattern for each product. The usual kernels then run those jobs. */
    multiplyChosen({ entries }: CardDirectory, experts: Tensor, products: readonly ChosenProduct[]): void {
      const choices = experts.cols;
      const launches = products.map(({ shape, offset, input, out }: ChosenProduct, i: number) => {
        const pattern = { matrix: placeMatrix(shape, { region: NOWHERE, offset }), input, out: out.sliceRows(0, 1) };
        const [plan, at] = [new Plan(), i * choices * JOB_BYTES];
        plan.choose(pattern, queue.context.hardware.tensorCores);
        const record = begin(queue, CHOOSING_KINDS.writeJobs, 1, choices, 0, 2);
        numbers(record, entries.rows, choices / input.values.rows).rows(queue.writtenRecords + at, 0, 0);
        second(record.tensor(experts).tensor(entries).tensor(undefined)).whole(0);
        writeJob(record, pattern, plan, 0);
        const { threads } = plan;
        return { kernel: plan.kernel as Kernel, blocks: plan.blocks(shape.rows, threads), threads, at, jobs: choices };
      });
      const [gate, up] = launches;
      if (up?.kernel === gate.kernel && up.blocks === gate.blocks && up.threads === gate.threads) {
        gate.jobs += choices;
        launches.pop();
      }
      for (const { kernel, blocks, jobs, threads, at } of launches)
        queue.launchWritten(kernel, blocks, jobs, threads, at);
    },
  };
}
