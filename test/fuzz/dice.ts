import { seededRandom } from "../../src/engine/sampling/random.js";

/** Every choice that makes one input, so that its seed alone brings it back. */
export class Dice {
  constructor(seed) {
    this.random = seededRandom(seed);
  }

  below(limit) {
    return Math.floor(this.random() * limit);
  }

  oneIn(count) {
    return this.below(count) === 0;
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  /** Calls one of the functions. */
  either(...ways) {
    return this.pick(ways)();
  }

  /** Changes a value once, or less often several times: a second change mostly hides behind the first one's refusal. */
  repeat(value, change) {
    const changed = change(value);
    return this.oneIn(3) ? this.repeat(changed, change) : changed;
  }
}
