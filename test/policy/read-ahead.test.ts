import { describe, expect, it } from "vitest";
import { ReadAheadPolicy } from "../../src/policy/read-ahead.js";

const GUESSES = [0, 1, 2, 3].map((rank) => ({ id: 10 + rank, rank }));

/** A policy that has seen each rank right in this many of 100 guesses. */
function trained(rightPercents, { readMs, gapMs, guessMs = 0 }) {
  const policy = new ReadAheadPolicy();
  for (let i = 0; i < 300; i++)
    for (const guess of GUESSES) policy.score(guess, (i * 37) % 100 < rightPercents[guess.rank]);
  policy.readMs.add(readMs);
  policy.gapMs.add(gapMs);
  policy.guessMs.add(guessMs);
  return policy;
}

const chosenRanks = (policy) => policy.choose(GUESSES).map(({ rank }) => rank);

describe("reading ahead", () => {
  it("reads every likely guess that fits in the disk's idle time", () => {
    expect(chosenRanks(trained([99, 90, 70, 30], { readMs: 1, gapMs: 10 }))).toEqual([0, 1, 2]);
  });

  it("goes beyond the idle time only as far as a right guess makes up for", () => {
    expect(chosenRanks(trained([90, 90, 90, 90], { readMs: 2, gapMs: 3 }))).toEqual([0, 1]);
    expect(chosenRanks(trained([70, 70, 70, 70], { readMs: 20, gapMs: 3 }))).toEqual([]);
  });

  it("guesses only now and then while that saves less than it takes", () => {
    const passesThatGuess = (policy) =>
      Array.from({ length: 160 }, () => policy.beginPass() && policy.choose(GUESSES)).filter(Boolean).length;
    expect(passesThatGuess(trained([20, 20, 20, 20], { readMs: 1, gapMs: 3, guessMs: 0.1 }))).toBeLessThan(16);
    expect(passesThatGuess(trained([95, 90, 80, 70], { readMs: 1, gapMs: 3, guessMs: 0.1 }))).toBe(160);
  });
});
