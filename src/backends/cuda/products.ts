import { PANEL_ROWS, packedRowBytes } from "../matrix.js";
import { GROUP, type Product } from "../operands.js";
import type { Tensor } from "../tensor.js";
import { type ComputeQueue, WARP } from "./compute-queue.js";
import { type EncodingKernels, EXACT_FAMILY, EXACT_TILES, kernelsFor, LOOKUP_TILE } from "./encodings.js";
import { itemsPerLaunch } from "./hardware.js";
import type { Kernel } from "./modules.js";
import { addressOf, type RecordWriter } from "./records.js";
import { ceilLog2 } from "./steps.js";

// These mirror native/cuda/job.cuh, few_tokens.cuh and the modules `tiles` and `exact`.
export const JOB_BYTES = 80;
const FEW_TOKENS = 8;
const PIECE_GROUPS = 2;
const MAX_TEAM = 256;
const TILE_TOKENS = 64;
const INTEGER_TILE = { rows: 128, threads: 256 };
const EXACT_TILE = { rows: 64, threads: 128 };

const MAX_JOBS = 1024;
const LEAST_THREADS = 128;
/** A tall matrix fills the card anyway, and a smaller team spends less of its time starting and summing. */
const TALL_ROWS = 8192;
const TALL_TEAM = 64;
/** Float tiles of a short matrix, such as a router's, take fewer tokens each, to make more blocks. */
const SHORT_ROWS = 256;
const SHORT_TILE_TOKENS = 16;

/** How one product is computed. These are reused, so that a call allocates nothing. */
export class Plan {
  /** None once it is launched. */
  kernel?: Kernel;
  encodingId = 0;
  planes = 0;
  jobTokens = 0;
  threads = 0;
  /** For tiles: the rows of a block. */
  tileRows = 0;
  /** Otherwise: 2 to this power is the threads that share a panel. */
  teamBits = 0;
  prefetches = false;

  choose({ matrix, input, out }: Product, tensorCores: boolean): void {
    const { id, family, tiles, lookups } = kernelsFor(matrix.encoding) as EncodingKernels;
    this.encodingId = id;
    this.planes = tiles && input.quantized ? input.planes : 0;
    // Without tensor cores, integer codes take a prompt a few tokens at a time.
    if (out.rows > FEW_TOKENS && (tensorCores || !this.planes)) {
      const onTensorCores = tiles?.[this.planes - 1];
      ({ rows: this.tileRows, threads: this.threads } = onTensorCores ? INTEGER_TILE : EXACT_TILE);
      this.kernel = onTensorCores ?? EXACT_TILES;
      this.jobTokens = !onTensorCores && matrix.rows <= SHORT_ROWS ? SHORT_TILE_TOKENS : TILE_TOKENS;
      return;
    }
    if (lookups) {
      ({ rows: this.tileRows, threads: this.threads } = LOOKUP_TILE);
      this.kernel = lookups;
      this.jobTokens = FEW_TOKENS;
      return;
    }
    const suits = tiles ? this.planes > 0 : isInWholeGroups(input.values);
    const { oneToken, fewTokens, sliceThreads } = (suits && family) || EXACT_FAMILY;
    const pieces = Math.ceil(matrix.cols / GROUP / (this.planes ? PIECE_GROUPS : 1));
    const isTall = matrix.rows >= TALL_ROWS;
    this.teamBits = ceilLog2(Math.min(Math.max(pieces * sliceThreads, WARP), isTall ? TALL_TEAM : MAX_TEAM));
    this.prefetches = !isTall && this.encodingId !== 0;
    this.threads = Math.max(1 << this.teamBits, LEAST_THREADS);
    this.kernel = out.rows > 1 ? fewTokens : oneToken;
    this.jobTokens = FEW_TOKENS;
    this.tileRows = 0;
  }

  blocks(rows: number, threads: number): number {
    return Math.ceil(rows / (this.tileRows || (threads >> this.teamBits) * PANEL_ROWS));
  }
}

const isInWholeGroups = (x: Tensor): boolean =>
  x.cols % GROUP === 0 && x.offset % 16 === 0 && (x.rows === 1 || x.stride % 4 === 0);

export function writeJob(
  record: RecordWriter,
  { matrix, input, selection, out }: Product,
  plan: Plan,
  first: number,
): void {
  const x = plan.planes ? (input.quantized as Tensor) : input.values;
  const skipped = selection ? 0 : first;
  const codebooks = plan.encodingId === 0 ? input.codebooks : undefined;
  record.address(addressOf(matrix)).address(addressOf(x) + 4 * skipped * x.stride);
  // With one row to choose from, the kernel is spared a load that all its others would wait for.
  record.address(selection && x.rows > 1 ? addressOf(selection) + 4 * first : 0);
  record.address(addressOf(out) + 4 * first * out.stride).address(codebooks ? addressOf(codebooks.entries) : 0);
  record.whole(plan.encodingId).whole(matrix.rows).whole(matrix.cols);
  record.whole(PANEL_ROWS * packedRowBytes(matrix)).whole(Math.min(out.rows - first, plan.jobTokens));
  record
    .whole(x.rows - skipped)
    .whole(x.stride)
    .whole(out.stride);
  const codec = codebooks ? codebooks.codec.stages | (codebooks.codec.indexBits << 8) : 0;
  record.whole(plan.planes | (plan.teamBits << 8) | (codec << 16)).whole(Number(plan.prefetches));
}

/** `multiply`. Products are cut into jobs of a few tokens or a tile's, and all jobs of one kernel share a launch. */
export function multiplier(queue: ComputeQueue): (products: readonly Product[]) => void {
  const { hardware } = queue.context;
  const plans: Plan[] = [];

  /** Launches product `start` and the later ones that have its kernel. */
  function launchLike(products: readonly Product[], start: number, kernel: Kernel): void {
    let jobs = 0;
    let threads = 0;
    let blocks = 0;
    let jobWork = 0;
    for (let i = start; i < products.length; i++) {
      if (plans[i].kernel !== kernel) continue;
      jobs += Math.ceil(products[i].out.rows / plans[i].jobTokens);
      threads = Math.max(threads, plans[i].threads);
      jobWork = Math.max(jobWork, products[i].matrix.rows * products[i].matrix.cols * plans[i].jobTokens);
    }
    for (let i = start; i < products.length; i++) {
      if (plans[i].kernel === kernel) blocks = Math.max(blocks, plans[i].blocks(products[i].matrix.rows, threads));
    }
    const atOnce = Math.min(itemsPerLaunch(hardware, jobWork), MAX_JOBS);
    let record: RecordWriter | undefined;
    for (let i = start, done = 0; i < products.length; i++) {
      const plan = plans[i];
      if (plan.kernel !== kernel) continue;
      for (let first = 0; first < products[i].out.rows; first += plan.jobTokens, done++) {
        if (!record || done % atOnce === 0) {
          const count = Math.min(jobs - done, atOnce);
          record = queue.launch(kernel, blocks, count, 1, threads, count * JOB_BYTES);
        }
        writeJob(record, products[i], plan, first);
      }
      plan.kernel = undefined;
    }
  }

  return (products: readonly Product[]): void => {
    while (plans.length < products.length) plans.push(new Plan());
    for (let i = 0; i < products.length; i++) plans[i].choose(products[i], hardware.tensorCores);
    for (let i = 0; i < products.length; i++) {
      const { kernel } = plans[i];
      if (kernel) launchLike(products, i, kernel);
    }
  };
}
