import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { argmax, logProbability, selectLikeliest } from "../../src/engine/sampling/logits.js";
import { Sampler } from "../../src/engine/sampling/sampler.js";

const NEUTRAL = {
  temperature: 1,
  topK: 0,
  topP: 1,
  minP: 0,
  repetitionPenalty: 1,
  presencePenalty: 0,
  frequencyPenalty: 0,
  seed: 1,
};

function draw(logits, settings, count, prompt = []) {
  const sampler = new Sampler({ ...NEUTRAL, ...settings }, prompt);
  return Array.from({ length: count }, () => sampler.next(Float32Array.from(logits)));
}

const ranked = (logits) => [...logits.keys()].sort((a, b) => logits[b] - logits[a] || a - b);

/** The definition, by sorting. */
function expectedShares(logits, { temperature, topK, topP, minP }) {
  const order = ranked(logits).slice(0, topK || undefined);
  const weights = order.map((token) => Math.exp((logits[token] - logits[order[0]]) / temperature));
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const kept = weights.filter(
    (weight, i) => i === 0 || (weight >= minP && sum(weights.slice(0, i)) < topP * sum(weights)),
  );
  return logits.map((_, token) => (kept[order.indexOf(token)] ?? 0) / sum(kept));
}

describe("selection", () => {
  test("agrees with sorting, ties included", () => {
    const values = fc.array(fc.integer({ min: -5, max: 5 }), { minLength: 1, maxLength: 70 });
    fc.assert(
      fc.property(values, fc.nat(), (list, pick) => {
        const logits = Float32Array.from(list);
        const heap = new Int32Array(1 + (pick % list.length));
        const order = ranked(logits);
        expect(argmax(logits)).toBe(order[0]);
        expect(selectLikeliest(logits, heap.length, heap)).toBe(order[0]);
        expect(new Set(heap)).toEqual(new Set(order.slice(0, heap.length)));
      }),
    );
  });

  test("log probabilities survive large logits", () => {
    expect(logProbability(Float32Array.of(1000, 1000, -Infinity), 1)).toBeCloseTo(Math.log(0.5), 12);
  });
});

describe("sampling", () => {
  const logits = [0.3, 2, -1, 1.5, 0.9, -Infinity, 1.1, -3, 0, 1.9];

  test.each([
    {},
    { temperature: 0.4 },
    { topK: 3 },
    { topK: 1 },
    { topK: 500 },
    { topP: 0.7 },
    { topP: 0 },
    { minP: 0.3 },
    { minP: 1 },
    { temperature: 1.7, topK: 7, topP: 0.9, minP: 0.45 },
  ])("draws the defined distribution with %o", (settings) => {
    const tokens = draw(logits, settings, 20_000);
    for (const [token, share] of expectedShares(logits, { ...NEUTRAL, ...settings }).entries()) {
      const seen = tokens.filter((drawn) => drawn === token).length / tokens.length;
      // Four standard deviations, which is 0 for a token that must never or always come.
      expect(Math.abs(seen - share)).toBeLessThanOrEqual(4 * Math.sqrt((share * (1 - share)) / tokens.length));
    }
  });

  test("a seed repeats its answer, and other seeds differ", () => {
    const answers = [0, 1, -1, 2 ** 32 + 1, 1].map((seed) => draw(logits, { seed }, 30).join());
    expect(answers[4]).toBe(answers[1]);
    expect(new Set(answers).size).toBe(4);
  });

  test("a tiny temperature is greedy", () => {
    expect(new Set(draw(logits, { temperature: 1e-300 }, 20))).toEqual(new Set([1]));
  });

  test("the repetition penalty counts the prompt, and lowers negative logits too", () => {
    const settings = { temperature: 0, repetitionPenalty: 2 };
    expect(draw([3, 2, 1.6], settings, 3, [0])).toEqual([1, 2, 0]);
    expect(draw([-1, -1.5], settings, 2, [0])).toEqual([1, 0]);
  });

  test("presence counts once and frequency each time, in the answer only", () => {
    expect(draw([3, 2.5], { temperature: 0, presencePenalty: 1 }, 4, [0])).toEqual([0, 1, 0, 0]);
    expect(draw([3, 0.5], { temperature: 0, frequencyPenalty: 1 }, 5, [0])).toEqual([0, 0, 0, 1, 0]);
  });

  test.each([{ temperature: 0 }, { topK: 4 }, { topP: 0.5 }])("broken logits are an error with %o", (settings) => {
    for (const bad of [Number.NaN, Infinity]) {
      for (let place = 0; place < 30; place++) {
        const broken = Array.from({ length: 30 }, (_, i) => (i === place ? bad : -i));
        expect(() => draw(broken, settings, 1)).toThrow(/NaN or infinite/);
      }
    }
    expect(() => draw(Array(30).fill(-Infinity), settings, 1)).toThrow(/NaN or infinite/);
  });
});

test.each([
  [undefined, [2, 3, 0, 0]],
  [2, [2, 0, 1, 2]],
  [1, [0, 1, 0, 1]],
  [0, [0, 0, 0, 0]],
])("a repetition window of %s forgets older tokens", (repetitionWindow, expected) => {
  expect(draw([8, 7, 6, 5], { temperature: 0, repetitionPenalty: 4, repetitionWindow }, 4, [0, 1])).toEqual(expected);
});
