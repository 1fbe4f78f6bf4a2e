import { expect, test, vi } from "vitest";
import { GREEDY, HYBRID, open, read, user } from "./support.js";

const workers = vi.hoisted(() => []);
vi.mock("node:worker_threads", async (original) => {
  const real = await original();
  class Worker extends real.Worker {
    constructor(...args) {
      super(...args);
      workers.push(this);
    }
  }
  return { ...real, Worker };
});

const HELLO = [user("Hello there")];

async function ratings(parts) {
  const found = [];
  for await (const part of parts) if (part.type === "token") found.push(part);
  return found;
}

test("answers that share passes have the very logprobs that they have alone", async () => {
  const model = await open(HYBRID, { parallel: 3, precision: "high", expertCache: "100K" });
  const answerTo = (seed) =>
    ratings(model.chat([user(`${seed} word `.repeat(9 * seed))], { maxTokens: 12, seed, logprobs: 1 }));
  const together = await Promise.all([1, 2, 3, 4].map(answerTo));
  expect(model.parallel).toBe(3);
  for (const seed of [1, 2, 3, 4]) expect(await answerTo(seed)).toEqual(together[seed - 1]);
});

test("logprobs are the model's own, whatever the sampling", async () => {
  const model = await open(HYBRID);
  const ids = model.tokenize("Once upon");
  const greedy = await ratings(model.complete(ids, { ...GREEDY, logprobs: 20 }));
  expect(greedy.map(({ id }) => id)).toEqual((await read(model.complete("Once upon", GREEDY))).tokens);
  for (const { top, type, ...chosen } of greedy) {
    const logprobs = top.map(({ logprob }) => logprob);
    expect(top[0]).toEqual(chosen);
    expect(logprobs).toEqual(logprobs.toSorted((a, b) => b - a));
    expect(new Set(top.map(({ id }) => id)).size).toBe(20);
    expect(logprobs.reduce((sum, logprob) => sum + Math.exp(logprob), 0)).toBeLessThan(1);
    expect(Buffer.from(chosen.bytes).toString()).toBe(chosen.text);
  }
  const [wild] = await ratings(
    model.complete(ids, { maxTokens: 1, logprobs: 20, seed: 1, topK: 5, temperature: 9, repetitionPenalty: 3 }),
  );
  expect(wild.top).toEqual(greedy[0].top);
  expect(wild.logprob).toBe(wild.top.find(({ id }) => id === wild.id).logprob);
  expect((await ratings(model.complete(ids, { ...GREEDY, logprobs: 0 })))[0].top).toEqual([]);
  await expect(read(model.complete(ids, { logprobs: 21 }))).rejects.toThrow(/from 0 to 20/);
  await expect(read(model.complete([1, 384]))).rejects.toThrow(/Token 384, at position 1/);
});

test("tokens are counted as a chat would, even beyond the context, which a chat refuses with both numbers", async () => {
  const model = await open(HYBRID, { context: 64 });
  expect(model.countTokens(HELLO)).toBe((await read(model.chat(HELLO, GREEDY))).usage.promptTokens);
  expect(() => model.countTokens(HELLO, { topP: 2 })).toThrow(/topP must be/);
  const long = [user("word ".repeat(100))];
  const error = await read(model.chat(long)).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: "context_overflow", tokens: model.countTokens(long), context: 64 });
});

test("a dead text thread is replaced, and a dead engine is a failure", async () => {
  const model = await open(HYBRID);
  const [engine, text] = workers.slice(-2);
  await text.terminate();
  expect((await read(model.chat(HELLO, GREEDY))).tokens).toHaveLength(8);
  await engine.terminate();
  await expect(read(model.chat(HELLO))).rejects.toMatchObject({
    code: "engine_failed",
    message: expect.stringMatching(/thread has stopped/),
  });
});
