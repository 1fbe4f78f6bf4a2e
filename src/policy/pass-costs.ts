/** The counts of drafts that a pass may have automatically. They are few, because each needs a program of its own. */
export const DRAFT_COUNTS = [0, 1, 2, 3, 4, 7, 11, 15, 23, 31];
const SIZES = DRAFT_COUNTS.length;

/** Before anything is measured, each draft is taken to add this share of a plain pass. */
const USUAL_DRAFT_COST = 0.3;
/** Deviations of a time's logarithm: in all passes alike, in what a draft adds, and in passes of about one size. */
type Deviations = { readonly common: number; readonly slope: number; readonly local: number };
const AT_FIRST: Deviations = { common: 10, slope: 0.8, local: 0.12 };
const DRIFT_PER_PASS: Deviations = { common: 0.02, slope: 0.01, local: 0.003 };
/** The first pass of each size also records its program, so its time is this much less certain. */
const FIRST_RUN_DEVIATION = 0.3;
/** The very first passes touch new memory and compile JavaScript, and are not measured at all. */
const WARM_UP_PASSES = 2;
const NOISE = { first: 0.1, least: 0.02, memoryPasses: 16 };
/** A pass that another program interrupted counts as no more than this many deviations off. */
const MOST_SURPRISE = 2;
/** A cost that is in doubt is taken to be lower by this many deviations, so that it gets measured. */
const OPTIMISM = 0.5;

const USUAL_COSTS = DRAFT_COUNTS.map((drafts: number): number => 1 + USUAL_DRAFT_COST * drafts);

/** [SIZES, SIZES] */
function covarianceOf({ common, slope, local }: Deviations): Float64Array {
  const slopes = USUAL_COSTS.map((cost: number): number => slope * (1 - 1 / cost));
  const likeness = (a: number, b: number): number => (Math.min(a, b) + 1) / (Math.max(a, b) + 1);
  return Float64Array.from(
    DRAFT_COUNTS.flatMap((a, i) =>
      DRAFT_COUNTS.map((b, j) => common ** 2 + slopes[i] * slopes[j] + local ** 2 * likeness(a, b)),
    ),
  );
}

const DRIFT = covarianceOf(DRIFT_PER_PASS);

/**
 * How long a pass takes, by its count of drafts. The times drift together as the context grows and the cache warms, and
 * each pass shows only one of them. So this is a Kalman filter over their logarithms.
 */
export class PassCosts {
  readonly #mean = Float64Array.from(USUAL_COSTS, Math.log);
  readonly #covariance = covarianceOf(AT_FIRST);
  readonly #wasRun = new Set<number>();
  #noiseVariance = NOISE.first ** 2;
  #passes = 0;

  get isMeasured(): boolean {
    return this.#passes > WARM_UP_PASSES;
  }

  /** Of a pass without drafts. */
  get plainMs(): number {
    return Math.exp(this.#mean[0]);
  }

  /** The time of a pass with one of the `DRAFT_COUNTS`, in plain passes. */
  relative(drafts: number): number {
    const size = DRAFT_COUNTS.indexOf(drafts);
    const covariance = this.#covariance;
    const variance = covariance[0] + covariance[size * SIZES + size] - 2 * covariance[size];
    return Math.max(Math.exp(this.#mean[size] - this.#mean[0] - OPTIMISM * Math.sqrt(Math.max(variance, 0))), 1);
  }

  observe(drafts: number, ms: number): void {
    const size = DRAFT_COUNTS.indexOf(drafts);
    const noiseVariance = this.#noiseVariance + (this.#wasRun.has(drafts) ? 0 : FIRST_RUN_DEVIATION ** 2);
    this.#wasRun.add(drafts);
    if (size < 0 || ++this.#passes <= WARM_UP_PASSES) return;
    const mean = this.#mean;
    const covariance = this.#covariance;
    const shared = covariance.slice(size * SIZES, (size + 1) * SIZES);
    const variance = shared[size] + noiseVariance;
    const bound = MOST_SURPRISE * Math.sqrt(variance);
    const error = Math.min(Math.max(Math.log(ms) - mean[size], -bound), bound);
    for (let i = 0, at = 0; i < SIZES; i++) {
      const weight = shared[i] / variance;
      mean[i] += weight * error;
      for (let j = 0; j < SIZES; j++, at++) covariance[at] += DRIFT[at] - weight * shared[j];
    }
    const noise = Math.max((error ** 2 * this.#noiseVariance) / variance, NOISE.least ** 2);
    this.#noiseVariance += (noise - this.#noiseVariance) / NOISE.memoryPasses;
  }
}
