import { createHash } from "node:crypto";
import { expect } from "vitest";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { Generation } from "../../src/engine/scheduler/generation.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { Speculator } from "../../src/engine/speculation/speculator.js";
import { ALL_MODELS, HEAD_MODELS, logitsOf, withRuntime } from "../support/runtime.js";

const ANSWER_TOKENS = 18;
/** The chance that a draft is right. */
export const DRAFTERS = { right: 1, wrong: 0, erratic: 0.7 };

/** Formats differ only in how they are loaded. */
export const MODELS = [...ALL_MODELS, ...HEAD_MODELS].filter(({ name }) => !name.includes("GGUF"));

const digest = (buffers) => buffers.reduce((hash, buffer) => hash.update(buffer), createHash("sha1")).digest("hex");

export function drawRequest(random, tokens) {
  const pick = (...choices) => choices[Math.floor(random() * choices.length)];
  const prompt = tokens.slice(pick(0, 1, 2), pick(9, 14, 20));
  const sampling = {
    temperature: pick(0, 0.8, 2),
    topK: pick(0, 20),
    topP: pick(1, 0.9),
    minP: 0,
    repetitionPenalty: pick(1, 1.3),
    presencePenalty: pick(0, 0.5),
    frequencyPenalty: 0,
    seed: Math.floor(random() * 1000),
  };
  return { prompt: { tokens: prompt, boundaries: [] }, sampling, endTokens: [], maxTokens: ANSWER_TOKENS, logprobs: 2 };
}

/** Drafts of any length, each of which is what `answers` has there with this chance. */
export function scriptedSpeculator(runtime, answers, chance, random) {
  const speculator = new Speculator(runtime);
  speculator.draftersFor = (tokens) => {
    const { text } = answers.shift();
    const lengthOf = (most) => (chance === DRAFTERS.erratic ? Math.floor(random() * (most + 1)) : most);
    const guess = (i) => ((text[tokens.length + i] ?? 0) + Number(random() >= chance)) % runtime.facts.vocabulary;
    return [
      {
        offer: (most) => ({ length: lengthOf(most), chance: () => 0.9, msEach: 0 }),
        draft: async (count) => Array.from({ length: count }, (_, i) => guess(i)),
      },
    ];
  };
  return speculator;
}

/** Answers the requests together. `isCancelled` gets the count of an answer's tokens so far. */
export async function answerAll(runtime, requests, speculator, isCancelled = () => false) {
  const cache = new PrefixCache(runtime);
  const scheduler = new Scheduler(runtime, cache, speculator);
  const generations = [];
  const answers = requests.map((request) => {
    const logprobs = [];
    const emit = (event) => event.type === "token" && logprobs.push([...event.logprobs]);
    const generation = new Generation(request, runtime.plan.context, {
      cancelled: () => isCancelled(logprobs.length),
      emit,
    });
    generations.push(generation);
    return { text: generation.tokens, logprobs };
  });
  await Promise.all(generations.map((generation) => scheduler.generate(generation)));
  for (const answer of answers) {
    const { state } = cache.sequences.find(({ tokens }) => tokens === answer.text);
    await state.settle();
    Object.assign(answer, { position: state.position, state: digest(state.buffers(state.position)) });
  }
  await cache.free();
  return { answers, totals: scheduler.status().tokens };
}

/** Whatever is drafted, and wherever an answer is cancelled, its tokens, logprobs and state are those of plain decoding. */
export async function expectPlainAnswers({ path, tokens }, seed, settings = {}) {
  const random = seededRandom(tokens[0] + 1000 * tokens[1] + seed);
  const options = { draft: 2 + Math.floor(random() * 9), sequences: 2, threads: 1, ...settings };
  await withRuntime(path, options, async (runtime) => {
    // Their first tokens differ, so that neither waits for the other's prefix.
    const requests = [drawRequest(random, tokens), drawRequest(random, tokens.toReversed())];
    const [{ text }] = (await answerAll(runtime, requests.slice(0, 1))).answers;
    requests[0].endTokens = [text.slice(-6).findLast((token) => text.indexOf(token) >= text.length - 6) ?? -1];
    const plain = (await answerAll(runtime, requests)).answers;
    const speculator = (chance) => scriptedSpeculator(runtime, [...plain], chance, random);

    for (const [kind, chance] of Object.entries(DRAFTERS)) {
      const { answers, totals } = await answerAll(runtime, requests, speculator(chance));
      expect(answers, kind).toEqual(plain);
      expect(totals.drafted).toBeGreaterThan(0);
      expect(totals.accepted > 0).toBe(chance > 0);
      if (chance === 1) expect(totals.accepted).toBeGreaterThan(totals.generated / 2);
    }

    const [first] = requests;
    const afterSix = (count) => count >= 6;
    const stopped = await answerAll(runtime, [first], speculator(1), afterSix);
    expect(stopped.answers, "cancelled between two accepted drafts").toEqual(
      (await answerAll(runtime, [first], undefined, afterSix)).answers,
    );

    let questionsLeft = 2 + Math.floor(random() * 12);
    const midway = (count) => count >= 3 && questionsLeft-- <= 0;
    const [cut] = (await answerAll(runtime, [first], speculator(0.7), midway)).answers;
    expect(cut.logprobs, "cancelled at any moment").toEqual(plain[0].logprobs.slice(0, cut.logprobs.length));
    const state = runtime.createSequence();
    await logitsOf(runtime, cut.text.slice(0, cut.position), undefined, state);
    expect(cut.state, "cancelled at any moment").toBe(digest(state.buffers(cut.position)));
  });
}
