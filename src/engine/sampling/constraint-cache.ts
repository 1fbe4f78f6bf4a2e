import { TierwiseError } from "../../errors.js";

/**
 * A frame is a place in a rule: `step` and `count` say where, `history` is a chain of frames whose steps list what the
 * rule has read, and `rest` is the frame that comes after the rule. A state is every reading of the text so far, each
 * as a frame that waits for input.
 */
export const Frame = { rule: 0, step: 1, count: 2, history: 3, rest: 4, size: 5 } as const;
/** As `rest`, and among a state's readings, the end of the grammar. As `history`, the empty chain. */
export const NO_FRAME = 0;
/** The `rule` of a link in a history. */
export const LINK = -1;

/** A state apart from the cache. Its frames are numbered from 1, and refer only to earlier ones. */
export interface SavedState {
  frames: Int32Array;
  readings: Int32Array;
}

const MOST_FRAMES = 2 ** 17;
const MOST_STATES = 2 ** 12;
/** Of all states together. */
const READINGS_KEPT = 2 ** 18;
/** Alternatives that look alike double their readings at each level of nesting. Dropping some allows less, not more. */
export const MOST_READINGS = 2 ** 13;
const MOST_SAVED_FRAMES = 24_000;
/** What one move may add. */
const SPARE_FRAMES = 2 * MOST_SAVED_FRAMES;

export const SAVED_STATE_BYTES = 4 * (Frame.size * MOST_SAVED_FRAMES + MOST_READINGS);

/** Numbers lists of integers from 1, so that equal lists get one number. */
class Interner {
  readonly values: Int32Array;
  /** List n is `values` from `ends[n - 1]` to `ends[n]`. */
  readonly ends: Int32Array;
  readonly #slots: Int32Array;
  count = 0;

  static bytesFor(lists: number, values: number): number {
    return 4 * (values + 3 * lists);
  }

  /** `lists` is a power of two. */
  constructor(lists: number, values: number) {
    this.values = new Int32Array(values);
    this.ends = new Int32Array(lists);
    this.#slots = new Int32Array(2 * lists);
  }

  numberOf(list: Int32Array): number {
    const { values, ends } = this;
    const { length } = list;
    let hash = length;
    for (let i = 0; i < length; i++) hash = Math.imul(hash ^ (hash >>> 15) ^ list[i], 0x9e3779b1);
    const mask = this.#slots.length - 1;
    let slot = (hash >>> 12) & mask;
    for (let known = this.#slots[slot]; known !== 0; known = this.#slots[slot]) {
      const start = ends[known - 1];
      let same = ends[known] - start === length ? 0 : -1;
      while (same >= 0 && same < length && values[start + same] === list[same]) same++;
      if (same === length) return known;
      slot = (slot + 1) & mask;
    }
    values.set(list, ends[this.count]);
    ends[this.count + 1] = ends[this.count] + length;
    this.#slots[slot] = ++this.count;
    return this.count;
  }

  clear(): void {
    this.#slots.fill(0);
    this.count = 0;
  }
}

export const tooIntricate = (): TierwiseError =>
  new TierwiseError("The answer nests too deeply to be held to its schema. Limit the schema's recursion.");

/** The frames, states and moves that matchers have worked out. Its size is fixed, and it starts again when full. */
export class StateCache {
  static readonly BYTES =
    Interner.bytesFor(MOST_FRAMES, Frame.size * MOST_FRAMES) +
    Interner.bytesFor(MOST_STATES, READINGS_KEPT) +
    4 * MOST_FRAMES +
    2 * 256 * MOST_STATES;

  /** [state, byte]: the next state, or 0 while it is unknown. */
  readonly moves = new Int16Array(256 * MOST_STATES);
  /** Changes whenever the numbers of frames and states lose their meaning. */
  epoch = 0;
  readonly #frames = new Interner(MOST_FRAMES, Frame.size * MOST_FRAMES);
  readonly #states = new Interner(MOST_STATES, READINGS_KEPT);
  readonly #fields = new Int32Array(Frame.size);
  /** The walk that last visited each frame. */
  readonly #visits = new Int32Array(MOST_FRAMES);
  #walk = 0;

  /** Whether another move may not fit. */
  get isCrowded(): boolean {
    const { count, ends } = this.#states;
    const hasRoom = count + 4 < MOST_STATES && ends[count] + 4 * MOST_READINGS < READINGS_KEPT;
    return !hasRoom || this.#frames.count + SPARE_FRAMES > MOST_FRAMES;
  }

  /** Whether the frames for entering one more rule may not fit. */
  get isFull(): boolean {
    return this.#frames.count + 2 * MOST_READINGS > MOST_FRAMES;
  }

  clear(): void {
    this.moves.fill(0, 0, 256 * (this.#states.count + 1));
    this.#frames.clear();
    this.#states.clear();
    this.#visits.fill(0);
    this.#walk = 0;
    this.epoch++;
  }

  frame(rule: number, rest: number, step = 0, count = 0, history = NO_FRAME): number {
    if (this.#frames.count + 1 === MOST_FRAMES) throw tooIntricate();
    const fields = this.#fields;
    fields[Frame.rule] = rule;
    fields[Frame.step] = step;
    fields[Frame.count] = count;
    fields[Frame.history] = history;
    fields[Frame.rest] = rest;
    return this.#frames.numberOf(fields);
  }

  /** `offset` is one of `Frame`. */
  field(frame: number, offset: number): number {
    return this.#frames.values[(frame - 1) * Frame.size + offset];
  }

  /** What a history lists, oldest first. */
  entries(history: number): number[] {
    const entries: number[] = [];
    for (let at = history; at !== NO_FRAME; at = this.field(at, Frame.rest)) entries.push(this.field(at, Frame.step));
    return entries.reverse();
  }

  /** `owner` keeps the states of different grammars apart, and is negative. */
  state(owner: number, readings: readonly number[]): number {
    return this.#states.numberOf(Int32Array.from([owner, ...readings]).sort());
  }

  /** They ascend, so a complete text has `NO_FRAME` first. */
  readings(state: number): Int32Array {
    const { values, ends } = this.#states;
    return values.subarray(ends[state - 1] + 1, ends[state]);
  }

  startWalk(): void {
    this.#walk++;
  }

  /** True only the first time in a walk. */
  visit(frame: number): boolean {
    const isNew = this.#visits[frame] !== this.#walk;
    this.#visits[frame] = this.#walk;
    return isNew;
  }

  /** Readings that do not fit are dropped. */
  save(state: number): SavedState {
    const reached = [NO_FRAME];
    const readings: number[] = [];
    this.startWalk();
    this.visit(NO_FRAME);
    for (const reading of this.readings(state)) {
      const before = reached.length;
      if (this.visit(reading)) reached.push(reading);
      for (let index = before; index < reached.length; index++) {
        for (const link of [Frame.history, Frame.rest]) {
          const next = this.field(reached[index], link);
          if (this.visit(next)) reached.push(next);
        }
      }
      if (reached.length > MOST_SAVED_FRAMES) {
        if (readings.length === 0) throw tooIntricate();
        reached.length = before;
        break;
      }
      readings.push(reading);
    }
    const ascending = Int32Array.from(reached).sort();
    const frames = new Int32Array(Frame.size * (ascending.length - 1));
    // The walk is over, so its marks can hold the new numbers. They are negative, to be told from any walk's.
    const numbers = this.#visits;
    for (const [number, frame] of ascending.entries()) numbers[frame] = -number;
    for (let at = 0; at < frames.length; at++) {
      const offset = at % Frame.size;
      const value = this.field(ascending[1 + (at - offset) / Frame.size], offset);
      frames[at] = offset < Frame.history ? value : -numbers[value];
    }
    return { frames, readings: Int32Array.from(readings, (reading) => -numbers[reading]) };
  }

  restore(owner: number, { frames, readings }: SavedState): number {
    const numbers = [NO_FRAME];
    for (let at = 0; at < frames.length; at += Frame.size) {
      const [rule, step, count, history, rest] = frames.subarray(at, at + Frame.size);
      numbers.push(this.frame(rule, numbers[rest], step, count, numbers[history]));
    }
    return this.state(
      owner,
      Array.from(readings, (reading) => numbers[reading]),
    );
  }
}
