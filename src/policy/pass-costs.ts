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

/**
 * How long a pass takes, by its count of drafts. The times drift together as the context grows and the cache warms, and
 * each pass shows only one of them. So this is a Kalman filter over their logarithms.
 */
export class PassCosts {
  readonly #mean: number[];
  readonly #covariance: number[][];
  /** How far each logarithm moves with that of a draft's cost. */
  readonly #slopes: number[];
  /** For each two sizes, how alike their local deviations are. */
  readonly #likeness: number[][];
  readonly #wasRun = new Set<number>();
  #noiseVariance = NOISE.first ** 2;
  #passes = 0;

  constructor(mostDrafts: number) {
    const costs = Array.from({ length: mostDrafts + 1 }, (_, drafts: number): number => 1 + USUAL_DRAFT_COST * drafts);
    this.#mean = costs.map(Math.log);
    this.#slopes = costs.map((cost: number): number => 1 - 1 / cost);
    this.#likeness = costs.map((_, i) => costs.map((_, j) => (Math.min(i, j) + 1) / (Math.max(i, j) + 1)));
    this.#covariance = costs.map((): number[] => costs.map((): number => 0));
    this.#addDoubt(AT_FIRST);
  }

  get isMeasured(): boolean {
    return this.#passes > WARM_UP_PASSES;
  }

  /** Of a pass without drafts. */
  get plainMs(): number {
    return Math.exp(this.#mean[0]);
  }

  /** The time of a pass with this many drafts, in plain passes. */
  relative(drafts: number): number {
    const [plain, own] = [this.#covariance[0], this.#covariance[drafts]];
    const deviation = Math.sqrt(Math.max(plain[0] + own[drafts] - 2 * own[0], 0));
    return Math.max(Math.exp(this.#mean[drafts] - this.#mean[0] - OPTIMISM * deviation), 1);
  }

  observe(drafts: number, ms: number): void {
    const noiseVariance = this.#noiseVariance + (this.#wasRun.has(drafts) ? 0 : FIRST_RUN_DEVIATION ** 2);
    this.#wasRun.add(drafts);
    if (++this.#passes <= WARM_UP_PASSES) return;
    this.#addDoubt(DRIFT_PER_PASS);
    const shared = [...this.#covariance[drafts]];
    const variance = shared[drafts] + noiseVariance;
    const bound = MOST_SURPRISE * Math.sqrt(variance);
    const error = Math.min(Math.max(Math.log(ms) - this.#mean[drafts], -bound), bound);
    for (const [i, row] of this.#covariance.entries()) {
      this.#mean[i] += (shared[i] / variance) * error;
      for (let j = 0; j < row.length; j++) row[j] -= (shared[i] * shared[j]) / variance;
    }
    const noise = Math.max((error ** 2 * this.#noiseVariance) / variance, NOISE.least ** 2);
    this.#noiseVariance += (noise - this.#noiseVariance) / NOISE.memoryPasses;
  }

  #addDoubt({ common, slope, local }: Deviations): void {
    for (const [i, row] of this.#covariance.entries()) {
      const [ownSlope, likeness] = [slope ** 2 * this.#slopes[i], this.#likeness[i]];
      for (let j = 0; j < row.length; j++)
        row[j] += common ** 2 + ownSlope * this.#slopes[j] + local ** 2 * likeness[j];
    }
  }
}
