import fc from "fast-check";
import { expect, test } from "vitest";
import { scratchFolder } from "../support/files.js";
import { rightAnswer } from "./counting-runtime.js";
import { ask, askRightly, promptOf, reused, run, serving } from "./serving.js";

const chat = (token, length = 10) => promptOf(run(token, length));
const LONG = { maxTokens: 40 };

test("answers are decoded in the same passes, and those beyond the sequences wait", async () => {
  const server = serving({ sequences: 3 });
  const seen = [];
  server.runtime.duringPass = () => seen.push(server.scheduler.status());
  await Promise.all([1, 2, 3, 4].map((token) => askRightly(server, chat(token), LONG)));
  expect(server.runtime.passes.filter((pass) => pass.length === 3).length).toBeGreaterThanOrEqual(39);
  expect(seen[5]).toMatchObject({ running: 3, waiting: 1 });
  expect(server.scheduler.status()).toEqual({
    running: 0,
    waiting: 0,
    tokens: { prompt: 56, cached: 0, generated: 160, drafted: 0, accepted: 0 },
  });
});

test("a stream has a token in every pass while a long prompt advances, which has whole chunks once it is alone", async () => {
  const server = serving({ sequences: 2, recurrent: false, chunk: 2048 });
  await Promise.all([askRightly(server, chat(1), { maxTokens: 2 }), askRightly(server, chat(2, 9000))]);
  const sizes = server.runtime.passes.map((pass) => pass.map(({ tokens }) => tokens.length));
  expect(sizes.slice(0, 3)).toEqual([[14, 114], [1, 64], [2048]]);
});

test("a cancelled answer leaves within a pass, and the others lose nothing", async () => {
  const server = serving({ sequences: 2 });
  const { passes } = server.runtime;
  let cancelled = false;
  server.runtime.duringPass = () => (cancelled ||= passes.length === 5);
  await Promise.all([askRightly(server, chat(1), LONG), ask(server, chat(2), { ...LONG, cancelled: () => cancelled })]);
  expect(passes.findLastIndex((pass) => pass.length === 2)).toBe(5);
  expect(passes).toHaveLength(41);
});

test("a prompt that is alone is cancelled within its pass, and a retry resumes from a snapshot", async () => {
  const server = serving();
  let begun = 0;
  server.runtime.duringPass = () => begun++;
  await ask(server, chat(1, 3000), { cancelled: () => begun === 3 });
  expect(server.runtime.passes).toHaveLength(2);
  expect(await reused(server, run(1, 3000))).toBe(1024);
});

test("an answer that is cancelled while it waits is never computed", async () => {
  const server = serving();
  await Promise.all([
    askRightly(server, chat(1)),
    ask(server, chat(2), { cancelled: () => server.runtime.passes.length > 0 }),
  ]);
  expect(server.runtime.passes.flat().filter(({ tokens }) => tokens[0] === 2)).toEqual([]);
});

test.each([true, false])(
  "an answer that fails, in sampling or in a shared pass, fails alone. Recurrent: %s",
  async (recurrent) => {
    const server = serving({ sequences: 4, recurrent });
    server.runtime.duringPass = (pass) => {
      if (pass.some(({ from, tokens }) => from + tokens.length > 110)) throw new Error("A bad expert.");
    };
    const results = await Promise.allSettled([
      askRightly(server, chat(1), LONG),
      ask(server, chat(2, 100), LONG),
      ask(server, chat(3), { onLogits: (logits) => logits.fill(Number.NaN) }),
      askRightly(server, chat(4), LONG),
    ]);
    expect(results.map(({ reason }) => reason?.message)).toEqual([
      undefined,
      "A bad expert.",
      expect.stringMatching(/NaN/),
      undefined,
    ]);
  },
);

test("other work waits for the sequences that it needs, and later answers wait for it", async () => {
  const server = serving({ sequences: 2 });
  const order = [];
  const note = (name) => async () => order.push(name);
  await Promise.all([
    askRightly(server, chat(1), LONG).then(note("first")),
    server.scheduler.between(2, note("all")),
    askRightly(server, chat(2)).then(note("second")),
    server.scheduler.between(0, note("none")),
  ]);
  expect(order).toEqual(["none", "first", "all", "second"]);
});

test("any mix of prompts, cancellations, failed passes and restarts gives right answers, and leaks no snapshot", async () => {
  const message = fc.tuple(fc.nat(1), fc.constantFrom(1, 40, 256, 300)).map(([token, length]) => run(token, length));
  const request = fc.record({
    messages: fc.array(message, { minLength: 1, maxLength: 4 }),
    raw: fc.boolean(),
    maxTokens: fc.constantFrom(1, 3, 36),
    patience: fc.option(fc.nat(30), { nil: Infinity, freq: 2 }),
  });
  const round = fc.record({
    requests: fc.array(request, { maxLength: 4 }),
    failsAt: fc.nat(12),
    restart: fc.boolean(),
  });
  const plan = fc.record({
    recurrent: fc.boolean(),
    chunk: fc.constantFrom(64, 700),
    snapshots: fc.integer({ min: 1, max: 3 }),
    sequences: fc.integer({ min: 1, max: 3 }),
    limit: fc.constantFrom(0, 6000, "auto"),
  });
  const property = fc.asyncProperty(plan, fc.array(round, { maxLength: 5 }), async (drawn, rounds) => {
    const settings = { ...drawn, folder: drawn.limit ? scratchFolder() : undefined };
    let server = serving(settings);
    const close = async () => {
      await server.cache.free();
      expect(server.runtime.live.size).toBe(0);
      expect(server.notices.join()).not.toMatch(/damaged/);
    };
    for (let { requests, failsAt, restart } of rounds) {
      server.runtime.duringPass = (pass) => {
        if (pass.length > 1 && failsAt-- === 0) throw new Error("A passing fault.");
      };
      const check = async ({ messages, raw, maxTokens, patience }) => {
        const prompt = raw ? { tokens: messages.flat(), boundaries: [] } : promptOf(...messages);
        const { tokens } = await ask(server, prompt, { maxTokens, cancelled: () => patience-- <= 0 });
        expect(tokens).toEqual(rightAnswer(prompt.tokens, patience >= 0 ? maxTokens : tokens.length, drawn.recurrent));
      };
      await Promise.all(requests.map(check));
      if (!restart) continue;
      await close();
      server = serving(settings);
    }
    await close();
  });
  await fc.assert(property, { numRuns: 100 });
});
