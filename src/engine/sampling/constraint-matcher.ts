import { createHash } from "node:crypto";
import { Frame, LINK, MOST_READINGS, NO_FRAME, type SavedState, StateCache, tooIntricate } from "./constraint-cache.js";
import { IMPOSSIBLE, Kind, Loop, LoopState, Member, Members, type Rules, UNBOUNDED } from "./constraint-grammar.js";
import { membersAfter, OTHER } from "./constraint-members.js";
import { judgeNumeral } from "./constraint-numbers.js";

/** The state of a text that the grammar refuses. */
const REFUSED = -1;
/** The steps of a list of members. */
const [BEFORE_MEMBER, AFTER_MEMBER] = [0, 1];

// Matching is synchronous, so every matcher of the thread can use the same cache.
let sharedCache: StateCache | undefined;
let matcherCount = 0;

/** Follows a grammar byte by byte. States are made when first reached, so there is nothing to compile. */
export class Matcher {
  readonly id = -1 - (matcherCount++ % UNBOUNDED);
  readonly #grammar: Rules;
  readonly #cache: StateCache;
  /** Where the text has got to. `#state` is its number in the cache, for as long as `#epoch` lasts. */
  #saved: SavedState;
  #state: number;
  #epoch: number;

  constructor(grammar: Rules) {
    sharedCache ??= new StateCache();
    this.#grammar = grammar;
    this.#cache = sharedCache;
    if (sharedCache.isCrowded) sharedCache.clear();
    this.#state = this.#settle([sharedCache.frame(grammar.root, NO_FRAME)]);
    this.#saved = sharedCache.save(this.#state);
    this.#epoch = sharedCache.epoch;
  }

  get isComplete(): boolean {
    return this.#saved.readings[0] === NO_FRAME;
  }

  /** The tokens that `Token` rules wait for. */
  get awaitedTokens(): number[] {
    return Array.from(this.#cache.readings(this.#current())).flatMap((frame) => this.#tokenOf(frame) ?? []);
  }

  allows(bytes: Uint8Array, start: number, end: number): boolean {
    return this.#afterBytes(bytes, start, end) !== REFUSED;
  }

  /** Like `readToken`, it says whether the grammar allows that, and stays where it is if not. */
  readBytes(bytes: Uint8Array, start: number, end: number): boolean {
    return this.#moveTo(this.#afterBytes(bytes, start, end));
  }

  readToken(token: number): boolean {
    const cache = this.#cache;
    const readings = Array.from(cache.readings(this.#withRoom(this.#current())));
    const awaiting = readings.filter((frame) => this.#tokenOf(frame) === token);
    return this.#moveTo(this.#settle(awaiting.map((frame) => cache.field(frame, Frame.rest))));
  }

  /** Equal for states that take the same texts of up to `reachBytes`: a count far from its limits is left out. */
  outlook(reachBytes: number): string {
    const { rules, code } = this.#grammar;
    const frames = this.#saved.frames.slice();
    for (let frame = 0; frame < frames.length; frame += Frame.size) {
      const at = rules[frames[frame + Frame.rule]];
      if (code[at] !== Kind.Loop) continue;
      const count = frames[frame + Frame.count];
      const isFar =
        count >= code[at + Loop.least] && count + reachBytes + code[at + Loop.stateCount] < code[at + Loop.most];
      if (isFar) frames[frame + Frame.count] = UNBOUNDED;
    }
    return createHash("sha256").update(frames).update(this.#saved.readings).digest("base64");
  }

  #current(): number {
    const cache = this.#cache;
    if (this.#epoch !== cache.epoch) {
      if (cache.isCrowded) cache.clear();
      this.#state = cache.restore(this.id, this.#saved);
      this.#epoch = cache.epoch;
    }
    return this.#state;
  }

  #moveTo(state: number): boolean {
    const cache = this.#cache;
    if (state === REFUSED) return false;
    if (state === this.#state && this.#epoch === cache.epoch) return true;
    this.#saved = cache.save(state);
    this.#state = state;
    // If saving dropped readings, the state must be made again without them.
    this.#epoch = this.#saved.readings.length === cache.readings(state).length ? cache.epoch : -1;
    return true;
  }

  /** The state's number in a cache that has room for a move. */
  #withRoom(state: number): number {
    const cache = this.#cache;
    if (!cache.isCrowded) return state;
    const saved = cache.save(state);
    cache.clear();
    return cache.restore(this.id, saved);
  }

  #afterBytes(bytes: Uint8Array, start: number, end: number): number {
    const { moves } = this.#cache;
    let state = this.#current();
    for (let i = start; i < end && state !== REFUSED; i++) {
      state = moves[(state << 8) | bytes[i]] || this.#learn(this.#withRoom(state), bytes[i]);
    }
    return state;
  }

  #offsetOf(frame: number): number {
    return this.#grammar.rules[this.#cache.field(frame, Frame.rule)];
  }

  #tokenOf(frame: number): number | undefined {
    const { code } = this.#grammar;
    return frame !== NO_FRAME && code[this.#offsetOf(frame)] === Kind.Token
      ? code[this.#offsetOf(frame) + 1]
      : undefined;
  }

  /** Works out one move, and records it for all the neighbouring bytes that the same frames take. */
  #learn(state: number, byte: number): number {
    const cache = this.#cache;
    const { code } = this.#grammar;
    const next: number[] = [];
    let [first, last] = [0, 255];
    for (const frame of cache.readings(state)) {
      if (frame === NO_FRAME) continue;
      const at = this.#offsetOf(frame);
      if (code[at] === Kind.Token) continue;
      const low = this.#nextByte(frame, at, false);
      const high = this.#nextByte(frame, at, true);
      if (byte < low) last = Math.min(last, low - 1);
      else if (byte > high) first = Math.max(first, high + 1);
      else if (code[at] === Kind.Range) {
        first = Math.max(first, low);
        last = Math.min(last, high);
        next.push(cache.field(frame, Frame.rest));
      } else {
        first = last = byte;
        if (code[at] === Kind.Texts) this.#readInTexts(frame, at, byte, next);
        else this.#readInNumber(frame, at, byte, next);
      }
    }
    const target = this.#settle(next);
    cache.moves.fill(target, (state << 8) + first, (state << 8) + last + 1);
    return target;
  }

  /** A bound from below or above on the bytes that a frame takes. */
  #nextByte(frame: number, at: number, isHighest: boolean): number {
    const { code, texts } = this.#grammar;
    if (code[at] === Kind.Range) return code[at + (isHighest ? 2 : 1)];
    if (code[at] === Kind.Number) return (isHighest ? "9" : "-").charCodeAt(0);
    const index = this.#cache.field(frame, Frame.step);
    if (isHighest && index + 1 < code[at + 1]) return 255;
    return texts[code[at + 2 + index] + this.#cache.field(frame, Frame.count)];
  }

  /** Among texts, `count` bytes have been read, and `step` is the first text that goes on from them. */
  #readInTexts(frame: number, at: number, byte: number, next: number[]): void {
    const cache = this.#cache;
    const { code, texts } = this.#grammar;
    const [step, read, rest] = [Frame.step, Frame.count, Frame.rest].map((offset) => cache.field(frame, offset));
    const startOf = (index: number): number => code[at + 2 + index];
    /** Above 255 for a text that does not go on from what was read. */
    const byteOf = (index: number): number => {
      if (index === code[at + 1] || startOf(index + 1) - startOf(index) <= read) return 256;
      for (let i = 0; index > step && i < read; i++) {
        if (texts[startOf(index) + i] !== texts[startOf(step) + i]) return 256;
      }
      return texts[startOf(index) + read];
    };
    let [index, end] = [step, code[at + 1]];
    while (index < end) {
      const middle = (index + end) >> 1;
      if (byteOf(middle) < byte) index = middle + 1;
      else end = middle;
    }
    if (byteOf(index) === byte && startOf(index + 1) - startOf(index) === read + 1) {
      next.push(rest);
      index++;
    }
    if (byteOf(index) === byte) next.push(cache.frame(cache.field(frame, Frame.rule), rest, index, read + 1));
  }

  /** A number's history is its bytes. */
  #readInNumber(frame: number, at: number, byte: number, next: number[]): void {
    const cache = this.#cache;
    const { code, numbers } = this.#grammar;
    const [rule, history, rest] = [Frame.rule, Frame.history, Frame.rest].map((offset) => cache.field(frame, offset));
    const text = String.fromCharCode(...cache.entries(history), byte);
    const { isWhole, mayGoOn } = judgeNumeral(text, numbers[code[at + 1]]);
    if (isWhole) next.push(rest);
    if (mayGoOn) next.push(cache.frame(rule, rest, 0, 0, cache.frame(LINK, history, byte)));
  }

  /** Enters rules until every frame waits for input. */
  #settle(pending: number[]): number {
    if (pending.length === 0) return REFUSED;
    const cache = this.#cache;
    const { rules, code } = this.#grammar;
    const readings: number[] = [];
    cache.startWalk();
    while (pending.length > 0 && readings.length < MOST_READINGS && !cache.isFull) {
      const frame = pending.pop() as number;
      if (!cache.visit(frame)) continue;
      if (frame === NO_FRAME) {
        readings.push(frame);
        continue;
      }
      const at = this.#offsetOf(frame);
      const rest = cache.field(frame, Frame.rest);
      if (code[at] === Kind.Choice) {
        for (const item of code.subarray(at + 2, at + 2 + code[at + 1])) {
          if (rules[item] !== IMPOSSIBLE) pending.push(cache.frame(item, rest));
        }
      } else if (code[at] === Kind.Sequence) {
        const step = cache.field(frame, Frame.step);
        const after = step + 1 < code[at + 1] ? cache.frame(cache.field(frame, Frame.rule), rest, step + 1) : rest;
        pending.push(code[at + 1] > 0 ? cache.frame(code[at + 2 + step], after) : rest);
      } else if (code[at] === Kind.Loop) {
        this.#enterLoop(frame, at, pending);
      } else if (code[at] === Kind.Members) {
        this.#enterMembers(frame, at, pending);
      } else {
        readings.push(frame);
      }
    }
    if (readings.length === 0 && pending.length > 0) throw tooIntricate();
    return readings.length === 0 ? REFUSED : cache.state(this.id, readings);
  }

  /** A loop's `step` is its state. */
  #enterLoop(frame: number, at: number, pending: number[]): void {
    const cache = this.#cache;
    const { rules, code } = this.#grammar;
    const [least, most] = [code[at + Loop.least], code[at + Loop.most]];
    const [count, rest] = [cache.field(frame, Frame.count), cache.field(frame, Frame.rest)];
    const state = at + Loop.states + LoopState.size * cache.field(frame, Frame.step);
    if (code[state + LoopState.shortest] === 0 && count >= least) pending.push(rest);
    // Once it no longer matters, the count stands still and the states repeat.
    const counted = most === UNBOUNDED ? Math.min(count + 1, least) : count + 1;
    for (let edge = code[state + LoopState.firstEdge]; edge < code[state + LoopState.endEdge]; edge += 2) {
      const target = at + Loop.states + LoopState.size * code[edge + 1];
      const [shortest, longest] = [code[target + LoopState.shortest], code[target + LoopState.longest]];
      if (rules[code[edge]] === IMPOSSIBLE || shortest === UNBOUNDED) continue;
      if (counted + shortest > most || counted + longest < least) continue;
      pending.push(cache.frame(code[edge], cache.frame(cache.field(frame, Frame.rule), rest, code[edge + 1], counted)));
    }
  }

  /** The history lists the members that were written. */
  #enterMembers(frame: number, at: number, pending: number[]): void {
    const cache = this.#cache;
    const { code } = this.#grammar;
    const [rule, history, rest] = [Frame.rule, Frame.history, Frame.rest].map((offset) => cache.field(frame, offset));
    const written = cache.entries(history);
    const { next, mayEnd } = membersAfter(this.#grammar, at, written);
    if (cache.field(frame, Frame.step) === AFTER_MEMBER) {
      if (mayEnd) pending.push(rest);
      const onward = cache.frame(rule, rest, BEFORE_MEMBER, 0, history);
      if (next.length > 0) pending.push(cache.frame(code[at + Members.separator], onward));
      return;
    }
    for (const member of next) {
      const isOther = member === OTHER;
      // As in a loop, a count that no longer matters stands still.
      const standsStill = isOther && code[at + Members.most] === UNBOUNDED && written.includes(OTHER);
      const after = cache.frame(
        rule,
        rest,
        AFTER_MEMBER,
        0,
        standsStill ? history : cache.frame(LINK, history, member),
      );
      const item = code[at + (isOther ? Members.other : Members.list + member * Member.size + Member.rule)];
      pending.push(cache.frame(item, after));
    }
  }
}
