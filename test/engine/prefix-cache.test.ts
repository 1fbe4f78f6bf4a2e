import fc from "fast-check";
import { expect, test } from "vitest";
import { Cancelled } from "../../src/engine/feed.js";
import { PrefixCache } from "../../src/engine/prefix-cache.js";
import { countingRuntime, hashOf } from "./counting-runtime.js";

const PATIENT = { cancelled: () => false };
const run = (token, length) => Array(length).fill(token);
const OPENING = run(999, 4);

/** A chat prompt: the messages, and then the opening of a reply. */
function promptOf(...messages) {
  let position = 0;
  return { tokens: [...messages.flat(), ...OPENING], boundaries: messages.map(({ length }) => (position += length)) };
}

/** Feeds a prompt and a reply, checks that the state is the prompt's, and says how many tokens were reused. */
async function ask(cache, prompt, reply = [], observer = PATIENT) {
  const cached = cache.rewindTo(prompt.tokens.slice(0, -1));
  const seen = [];
  await cache.prefill(prompt, (logits) => seen.push(logits[0]), observer);
  expect(seen).toEqual([hashOf(prompt.tokens)]);
  await cache.append(reply, undefined, observer);
  return cached;
}

test.each([20, 5000])("a second turn after %i tokens computes only its tail", async (length) => {
  const cache = new PrefixCache(countingRuntime());
  await ask(cache, promptOf(run(1, length)), run(2, 10));
  expect(await ask(cache, promptOf(run(1, length), [...OPENING, ...run(2, 10)], run(3, 5)))).toBe(length + 14);
});

test.each([1, 4])("a reply that history rewrites resumes just before it, with %i snapshots", async (snapshots) => {
  const cache = new PrefixCache(countingRuntime({ snapshots }));
  const messages = [run(1, 3000)];
  await ask(cache, promptOf(...messages), run(2, 10));
  for (let turn = 0; turn < 8; turn++) {
    const before = messages.flat().length;
    messages.push(run(5, 7), run(3, 20));
    expect(await ask(cache, promptOf(...messages), run(2, 10))).toBe(before);
  }
});

test("an edited last message resumes at its start", async () => {
  const cache = new PrefixCache(countingRuntime());
  await ask(cache, promptOf(run(1, 3000), run(2, 40)));
  expect(await ask(cache, promptOf(run(1, 3000), run(3, 40)))).toBe(3000);
});

test("snapshots stay spread out after many short turns", async () => {
  const runtime = countingRuntime();
  const cache = new PrefixCache(runtime);
  const messages = [];
  for (let turn = 0; turn < 60; turn++) {
    messages.push(run(turn, 100));
    await ask(cache, promptOf(...messages));
  }
  const positions = [0, ...[...runtime.live].map(({ position }) => position)];
  expect(positions.at(-1)).toBe(6000);
  expect(Math.max(...positions.slice(1).map((position, i) => position - positions[i]))).toBeLessThanOrEqual(3000);
  expect(await ask(cache, promptOf(...messages.slice(0, 30), run(77, 5)))).toBeGreaterThan(0);
});

test("a streamed model's prompt is split only before the reply", async () => {
  const runtime = countingRuntime({ chunk: 4096, residentShare: 0.3 });
  await ask(new PrefixCache(runtime), promptOf(run(1, 1200), run(2, 600)));
  expect(runtime.passes.map(({ tokens }) => tokens.length)).toEqual([1800, 4]);
});

test("a model without recurrence reuses every shared token, in whole chunks", async () => {
  const runtime = countingRuntime({ recurrent: false });
  const cache = new PrefixCache(runtime);
  await ask(cache, promptOf(run(1, 300), run(2, 300)));
  expect(await ask(cache, promptOf(run(1, 123), run(3, 7)))).toBe(123);
  expect(runtime.passes.map(({ tokens }) => tokens.length)).toEqual([512, 92, 11]);
});

test("any run of prompts and cancellations leaves the right state, within the plan's snapshots", async () => {
  const message = fc.tuple(fc.nat(1), fc.constantFrom(1, 3, 300)).map(([token, length]) => run(token, length));
  const turn = fc.record({
    messages: fc.array(message, { minLength: 1, maxLength: 4 }),
    raw: fc.boolean(),
    patience: fc.option(fc.nat(8), { nil: Infinity, freq: 2 }),
  });
  const plan = fc.record({ recurrent: fc.boolean(), chunk: fc.constantFrom(64, 700), snapshots: fc.nat(3) });
  await fc.assert(
    fc.asyncProperty(plan, fc.array(turn, { maxLength: 8 }), async (settings, turns) => {
      const runtime = countingRuntime(settings);
      const cache = new PrefixCache(runtime);
      for (let { messages, raw, patience } of turns) {
        const prompt = raw ? { tokens: messages.flat(), boundaries: [] } : promptOf(...messages);
        await ask(cache, prompt, [0, 0], { cancelled: () => patience-- <= 0 }).catch((error) => {
          if (!(error instanceof Cancelled)) throw error;
        });
      }
      cache.free();
      expect(runtime.live.size).toBe(0);
    }),
  );
});
