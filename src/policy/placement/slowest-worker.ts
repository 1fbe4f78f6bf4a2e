/** One of the places that share a token's experts. */
export interface Worker {
  /** That a chosen expert is here. */
  readonly chance: number;
  /** What it has to do anyway. */
  readonly busySeconds: number;
  /** What it takes to compute any expert at all, and each one. */
  readonly startSeconds: number;
  readonly expertSeconds: number;
}

const finishSeconds = ({ busySeconds, startSeconds, expertSeconds }: Worker, experts: number): number =>
  busySeconds + (experts === 0 ? 0 : startSeconds + experts * expertSeconds);

/** The chance that every worker is done in this time. The counts are multinomial, so it is a product of polynomials. */
function chanceOfFinishing(workers: readonly Worker[], experts: number, seconds: number): number {
  // ways[n] is the chance that n experts all fall to the workers so far, none of whom gets too many.
  const ways = new Array<number>(experts + 1).fill(0);
  ways[0] = 1;
  for (const worker of workers) {
    for (let n = experts; n >= 0; n--) {
      let total = 0;
      for (let own = 0, term = 1; own <= n && finishSeconds(worker, own) <= seconds; own++) {
        total += term * ways[n - own];
        term *= (worker.chance * (n - own)) / (own + 1);
      }
      ways[n] = total;
    }
  }
  return ways[experts];
}

/** The mean time until the slowest worker is done, when so many experts fall to them by chance. */
export function slowestSeconds(workers: readonly Worker[], experts: number): number {
  const ends = workers.flatMap((worker) => Array.from({ length: experts + 1 }, (_, n) => finishSeconds(worker, n)));
  let [mean, reached] = [0, 0];
  for (const end of ends.sort((a: number, b: number): number => a - b)) {
    const chance = chanceOfFinishing(workers, experts, end);
    mean += end * (chance - reached);
    reached = chance;
    if (reached > 1 - 1e-9) break;
  }
  return mean;
}
