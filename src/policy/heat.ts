/** How many tokens each average of use remembers. */
const RECENT_TOKENS = 2.5;
const STEADY_TOKENS = 192;
const LONG_RUN_TOKENS = 1536;
/** A prompt only hints at the answer's routing, so a chunk of any length counts as this many tokens at most. */
const PROMPT_WEIGHT_TOKENS = 32;
/** Steady use keeps a say, since it alone can order the experts that no recent token chose. */
const MAX_RECENT_WEIGHT = 0.9;
/** Saved heat fills this part of an average's memory, so that it soon gives way to what this run sees. */
const RESTORED_TRUST = 1 / 8;
/** When the quickest average's scale falls below this, all are rescaled, long before a square could overflow. */
const LEAST_SCALE = 1e-100;

/** A bank is one layer's routed experts. Their ids are consecutive, and unique in the model. */
export interface BankIds {
  readonly firstId: number;
  readonly experts: number;
}

/** Banks of one size, with their ids. */
export const equalBanks = (banks: number, experts: number): BankIds[] =>
  Array.from({ length: banks }, (_: unknown, bank: number): BankIds => ({ firstId: bank * experts, experts }));

/** The experts that a bank's router chose in one pass. They are numbered within the bank. */
export interface Demand {
  readonly experts: ArrayLike<number> & Iterable<number>;
  /** By expert: how many tokens chose it. */
  readonly rows: Int32Array;
  /** The tokens that the router saw. */
  readonly tokens: number;
}

/** The rows of a pass, by the kind of their segments. */
export interface PassRows {
  readonly decode: number;
  readonly prefill: number;
  /** Whether a prompt's last chunk is among them. */
  readonly endsPrompt: boolean;
}

/**
 * For each of a bank's experts, a moving average of the share of tokens that choose it. The shares have a common scale,
 * so a pass fades them all with one multiplication, and touches only the experts that it chose.
 */
class Usage {
  readonly unscaled: Float64Array;
  scale = 1;
  seenTokens = 0;

  constructor(
    experts: number,
    private readonly memoryTokens: number,
  ) {
    this.unscaled = new Float64Array(experts);
  }

  share(expert: number): number {
    return this.unscaled[expert] * this.scale;
  }

  /** Makes room for a pass that counts as `tokens`. Returns what to add to an expert that all its tokens chose. */
  fade(tokens: number): number {
    const total = this.seenTokens + tokens;
    // Before the first pass every share is 0, whatever the scale.
    if (this.seenTokens > 0) this.scale *= this.seenTokens / total;
    this.seenTokens = Math.min(total, this.memoryTokens);
    return tokens / total / this.scale;
  }

  restore(saved: Float32Array): void {
    this.unscaled.set(saved);
    this.scale = 1;
    this.seenTokens = this.memoryTokens * RESTORED_TRUST;
  }

  /** Multiplies the scale into the numbers. */
  rescale(): void {
    const { unscaled, scale } = this;
    // Tiny shares are dropped before they become denormal numbers, which are slow.
    for (let i = 0; i < unscaled.length; i++) unscaled[i] = unscaled[i] * scale > LEAST_SCALE ? unscaled[i] * scale : 0;
    this.scale = 1;
  }
}

/** Least-squares sums, whose ratio is the part of a surge (recent use above steady use) that comes true. */
interface SurgeFit {
  covariance: number;
  variance: number;
}

/** The heat of one bank's experts. */
export class BankHeat {
  /** When the bank last ran, in passes. Its fraction is how far through a pass the bank comes. */
  ranAt = 0;
  readonly longRun: Usage;
  private readonly recent: Usage;
  private readonly steady: Usage;
  private recentWeight = 0;
  /** Sums over all experts of the products of their unscaled shares, which the fit needs. */
  private recentSquares = 0;
  private crossProducts = 0;
  private steadySquares = 0;

  constructor(experts: number) {
    this.recent = new Usage(experts, RECENT_TOKENS);
    this.steady = new Usage(experts, STEADY_TOKENS);
    this.longRun = new Usage(experts, LONG_RUN_TOKENS);
  }

  /** The chance that the next token chooses an expert. */
  chance(expert: number): number {
    const steady = this.steady.share(expert);
    return steady + this.recentWeight * (this.recent.share(expert) - steady);
  }

  /** The pass at which an expert is expected next. Of two equally likely ones, that of a bank which just ran is later. */
  due(expert: number): number {
    return this.ranAt + 1 / this.chance(expert);
  }

  /** About how many of the last 1,500 tokens chose an expert. */
  uses(expert: number): number {
    return this.longRun.share(expert) * this.longRun.seenTokens;
  }

  /** Learns from a pass that counts as `weightTokens`. A pass with a prompt in it has no `fit`. */
  observe({ experts, rows, tokens }: Demand, weightTokens: number, fit?: SurgeFit): void {
    const { recent, steady, longRun } = this;
    const fitted = fit && fit.variance > 0 ? fit.covariance / fit.variance : 0;
    this.recentWeight = Math.min(Math.max(fitted, 0), MAX_RECENT_WEIGHT);
    if (recent.scale < LEAST_SCALE) this.rescale();
    const recentScale = recent.scale;
    const steadyScale = steady.scale;
    const cross = this.crossProducts * recentScale * steadyScale;
    const steadySquares = this.steadySquares * steadyScale * steadyScale;
    const surgeSquares = this.recentSquares * recentScale * recentScale - 2 * cross + steadySquares;
    const toRecent = recent.fade(weightTokens) / tokens;
    const toSteady = steady.fade(weightTokens) / tokens;
    const toLongRun = longRun.fade(weightTokens) / tokens;

    // The unscaled shares of the chosen experts, summed over their tokens, are all that the sums below need.
    let recentSum = 0;
    let steadySum = 0;
    let rowSquares = 0;
    for (let i = 0; i < experts.length; i++) {
      const expert = experts[i];
      const count = rows[expert];
      recentSum += recent.unscaled[expert] * count;
      steadySum += steady.unscaled[expert] * count;
      rowSquares += count * count;
      recent.unscaled[expert] += toRecent * count;
      steady.unscaled[expert] += toSteady * count;
      longRun.unscaled[expert] += toLongRun * count;
    }
    this.recentSquares += toRecent * (2 * recentSum + toRecent * rowSquares);
    this.steadySquares += toSteady * (2 * steadySum + toSteady * rowSquares);
    this.crossProducts += toRecent * steadySum + toSteady * (recentSum + toRecent * rowSquares);
    if (!fit) return;
    fit.variance += Math.max(surgeSquares, 0);
    fit.covariance += (recentSum * recentScale - steadySum * steadyScale) / tokens - (cross - steadySquares);
  }

  restore(saved: Float32Array): void {
    for (const usage of [this.recent, this.steady, this.longRun]) usage.restore(saved);
    this.sumProducts();
  }

  private rescale(): void {
    for (const usage of [this.recent, this.steady, this.longRun]) usage.rescale();
    this.sumProducts();
  }

  private sumProducts(): void {
    const [recent, steady] = [this.recent.unscaled, this.steady.unscaled];
    this.recentSquares = this.crossProducts = this.steadySquares = 0;
    for (let expert = 0; expert < recent.length; expert++) {
      this.recentSquares += recent[expert] * recent[expert];
      this.crossProducts += recent[expert] * steady[expert];
      this.steadySquares += steady[expert] * steady[expert];
    }
  }
}

/**
 * Heat estimates the chance that a token chooses each expert. RAM evicts by it, cards promote by it, and it is saved for
 * the next start.
 *
 * The chance is a blend of an expert's recent and its steady use. Real text returns to the experts of the last few
 * tokens and random tokens do not, so the blend is fitted to the routing as it is seen.
 */
export class Heat {
  readonly banks: readonly BankHeat[];
  /** By id. */
  readonly bankOf: Uint16Array;
  /** Whether the current pass has part of a prompt. */
  inPrompt = false;
  private readonly fit: SurgeFit = { covariance: 0, variance: 0 };
  private weightTokens = 0;
  private passes = 0;
  private promptChunks = 0;

  constructor(readonly ids: readonly BankIds[]) {
    this.banks = ids.map(({ experts }: BankIds): BankHeat => new BankHeat(experts));
    this.bankOf = Uint16Array.from(ids.flatMap(({ experts }: BankIds, bank: number) => Array(experts).fill(bank)));
  }

  beginPass({ decode, prefill, endsPrompt }: PassRows): void {
    // Each further chunk of one prompt counts for less, or a long prompt would outweigh all that came before it.
    this.weightTokens = decode + Math.min(prefill, PROMPT_WEIGHT_TOKENS / (1 + this.promptChunks));
    this.inPrompt = prefill > 0;
    this.promptChunks = this.inPrompt && !endsPrompt ? this.promptChunks + 1 : 0;
    this.fit.covariance *= 1 - 1 / STEADY_TOKENS;
    this.fit.variance *= 1 - 1 / STEADY_TOKENS;
    this.passes++;
  }

  /** Learns from one bank's routing in the current pass. Not being chosen is evidence too. */
  observe(bank: number, demand: Demand): void {
    // A prompt's totals say nothing of how one token follows another, so they act through steady use alone.
    this.banks[bank].observe(demand, Math.min(this.weightTokens, demand.tokens), this.inPrompt ? undefined : this.fit);
    this.banks[bank].ranAt = this.passes + bank / this.banks.length;
  }

  uses(id: number): number {
    const bank = this.bankOf[id];
    return this.banks[bank].uses(id - this.ids[bank].firstId);
  }

  /** The ids of the experts that were ever used, by long-run frequency. */
  hottestFirst(): Int32Array {
    const shares = this.save();
    const used = Int32Array.from(shares.keys()).filter((id: number): boolean => shares[id] > 0);
    return used.sort((a: number, b: number): number => shares[b] - shares[a]);
  }

  /** By id: the long-run share of tokens that choose the expert. */
  save(): Float32Array {
    const { bankOf, banks, ids } = this;
    return Float32Array.from(bankOf, (bank: number, id: number) => banks[bank].longRun.share(id - ids[bank].firstId));
  }

  restore(saved: Float32Array): void {
    if (saved.length !== this.bankOf.length) {
      throw new RangeError(`Heat of ${saved.length} experts does not fit a model of ${this.bankOf.length}.`);
    }
    for (const [bank, { firstId, experts }] of this.ids.entries()) {
      this.banks[bank].restore(saved.subarray(firstId, firstId + experts));
    }
  }
}

/**
 * A rough hit rate while decoding, for a tier that holds `residentShare` of the experts. The smaller the share that one
 * token chooses, the more they specialise. The curve is fitted to the routing traces of Kimi-Linear (8 of 256) and
 * OLMoE (8 of 64), and goes no further.
 */
export function expectedHitRate(residentShare: number, chosenShare: number): number {
  const evenness = Math.min(1.3 * Math.max(chosenShare, 1 / 32) ** 0.3, 1);
  return 1 - (1 - Math.min(Math.max(residentShare, 0), 1) ** evenness) ** 1.5;
}
