import type { Loop, Rule } from "./constraint-grammar.js";

/** A place in a rule, and what comes after that rule. Equal frames are one object. */
interface Frame {
  readonly id: number;
  readonly rule: number;
  readonly step: number;
  readonly rest: Frame | undefined;
}

/** Every reading of the text so far, each waiting for a byte or a token. */
interface State {
  readonly frames: Frame[];
  readonly complete: boolean;
}

/** The state of a text that the grammar refuses. */
export const REFUSED = -1;
const UNKNOWN = 0;
/** A state takes a row of 1 KiB and its frames. Counted strings and deep nesting would make new ones without end. */
const KEPT_STATES = 1024;
/** Alternatives that look alike double their readings at each level of nesting. Dropping some allows less, not more. */
const SPARE_READINGS = 256;

/** Follows a grammar byte by byte. States are made when first reached, so there is nothing to compile. */
export class Matcher {
  readonly #rules: readonly Rule[];
  readonly #frames = new Map<string, Frame>();
  readonly #stateIds = new Map<string, number>();
  /** The first is a filler, so that a fresh table reads as unknown. */
  #states: State[] = [{ frames: [], complete: false }];
  /** [state, byte] */
  #table = new Int32Array(64 * 256);
  #frameCount = 0;

  constructor(rules: readonly Rule[]) {
    this.#rules = rules;
  }

  start(root: number): number {
    return this.#settle([this.#frame(root, 0, undefined)]);
  }

  isComplete(state: number): boolean {
    return this.#states[state].complete;
  }

  afterBytes(from: number, bytes: Uint8Array, start: number, end: number): number {
    let state = from;
    for (let i = start; i < end && state !== REFUSED; i++) {
      state = this.#table[(state << 8) | bytes[i]] || this.#learn(state, bytes[i]);
    }
    return state;
  }

  /** The tokens that `token` rules wait for. */
  awaitedTokens(state: number): number[] {
    return this.#states[state].frames.flatMap((frame) => this.#tokenOf(frame) ?? []);
  }

  afterToken(state: number, token: number): number {
    return this.#settle(this.#states[state].frames.flatMap((at) => (this.#tokenOf(at) === token ? [at.rest] : [])));
  }

  /** Equal for states that take the same texts of up to `reachBytes`: a count far from its limits is left out. */
  outlook(state: number, reachBytes: number): string {
    const { frames, complete } = this.#states[state];
    const readings = frames.map((frame) => {
      let reading = "";
      for (let at: Frame | undefined = frame; at; at = at.rest) {
        const rule = this.#rules[at.rule];
        const size = rule.kind === "loop" ? rule.states.length : 1;
        const count = Math.floor(at.step / size);
        const isFar = rule.kind === "loop" && count >= rule.least && count + reachBytes + size < rule.most;
        reading += `${at.rule}${isFar ? `~${at.step % size}` : `:${at.step}`} `;
      }
      return reading;
    });
    return `${complete} ${readings.sort()}`;
  }

  /** Forgets the other states if there are many. Returns this one's number, which may be new. */
  tidy(state: number): number {
    if (this.#states.length < KEPT_STATES) return state;
    const { frames, complete } = this.#states[state];
    this.#frames.clear();
    this.#stateIds.clear();
    this.#states.length = 1;
    this.#table.fill(UNKNOWN);
    return this.#settle(complete ? [undefined, ...frames] : [...frames]);
  }

  #tokenOf(frame: Frame): number | undefined {
    const rule = this.#rules[frame.rule];
    return rule.kind === "token" ? rule.id : undefined;
  }

  /** Works out one move, and records it for all the neighbouring bytes that the same frames take. */
  #learn(state: number, byte: number): number {
    const next: (Frame | undefined)[] = [];
    let first = 0;
    let last = 255;
    for (const { rule: index, step, rest } of this.#states[state].frames) {
      const rule = this.#rules[index];
      if (rule.kind !== "bytes" && rule.kind !== "range") continue;
      const low = rule.kind === "range" ? rule.low : rule.bytes.charCodeAt(step);
      const high = rule.kind === "range" ? rule.high : low;
      if (byte < low) last = Math.min(last, low - 1);
      else if (byte > high) first = Math.max(first, high + 1);
      else {
        first = Math.max(first, low);
        last = Math.min(last, high);
        next.push(rule.kind === "bytes" && step + 1 < rule.bytes.length ? this.#frame(index, step + 1, rest) : rest);
      }
    }
    const target = this.#settle(next);
    this.#table.fill(target, (state << 8) + first, (state << 8) + last + 1);
    return target;
  }

  /** Enters rules until every frame waits for input. Undefined stands for the end of the grammar. */
  #settle(pending: (Frame | undefined)[]): number {
    if (pending.length === 0) return REFUSED;
    const seen = new Set<Frame | undefined>();
    const frames: Frame[] = [];
    while (pending.length > 0 && frames.length < this.#rules.length + SPARE_READINGS) {
      const frame = pending.pop();
      if (seen.has(frame)) continue;
      seen.add(frame);
      if (!frame) continue;
      const { rule: index, step, rest } = frame;
      const rule = this.#rules[index];
      if (rule.kind === "choice") {
        for (const item of rule.items) pending.push(this.#frame(item, 0, rest));
      } else if (rule.kind === "sequence") {
        const after = step + 1 < rule.items.length ? this.#frame(index, step + 1, rest) : rest;
        pending.push(rule.items.length > 0 ? this.#frame(rule.items[step], 0, after) : rest);
      } else if (rule.kind === "loop") {
        this.#enterLoop(rule, frame, pending);
      } else {
        frames.push(frame);
      }
    }
    return this.#numberOf({ frames: frames.sort((a, b) => a.id - b.id), complete: seen.has(undefined) });
  }

  /** A loop's `step` holds both its state and its count. */
  #enterLoop({ states, least, most }: Loop, { rule, step, rest }: Frame, pending: (Frame | undefined)[]): void {
    const { final, edges } = states[step % states.length];
    const count = Math.floor(step / states.length);
    if (final && count >= least) pending.push(rest);
    // Once it no longer matters, the count stands still and the states repeat.
    const counted = most === Infinity ? Math.min(count + 1, least) : count + 1;
    for (const [item, target] of edges) {
      const { shortest, longest } = states[target];
      if (counted + shortest > most || counted + longest < least) continue;
      pending.push(this.#frame(item, 0, this.#frame(rule, counted * states.length + target, rest)));
    }
  }

  #frame(rule: number, step: number, rest: Frame | undefined): Frame {
    const key = `${rule} ${step} ${rest?.id}`;
    const frame = this.#frames.get(key) ?? { id: this.#frameCount++, rule, step, rest };
    this.#frames.set(key, frame);
    return frame;
  }

  #numberOf(state: State): number {
    const key = `${state.complete} ${state.frames.map(({ id }) => id)}`;
    const known = this.#stateIds.get(key);
    if (known !== undefined) return known;
    const number = this.#states.push(state) - 1;
    this.#stateIds.set(key, number);
    if (this.#table.length <= number << 8) {
      const larger = new Int32Array(2 * this.#table.length);
      larger.set(this.#table);
      this.#table = larger;
    }
    return number;
  }
}
