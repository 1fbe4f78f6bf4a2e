import { expect } from "vitest";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { PrefixFolder } from "../../src/engine/prefix/folder.js";
import { PrefixStore } from "../../src/engine/prefix/store.js";
import { Generation } from "../../src/engine/scheduler/generation.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { countingRuntime, rightAnswer } from "./counting-runtime.js";

const GREEDY = { temperature: 0, repetitionPenalty: 1, presencePenalty: 0, frequencyPenalty: 0, seed: 0 };

export const run = (token, length) => Array(length).fill(token);
export const OPENING = run(999, 4);

/** A chat prompt: the messages, and then the opening of a reply. */
export function promptOf(...messages) {
  let position = 0;
  return { tokens: [...messages.flat(), ...OPENING], boundaries: messages.map(({ length }) => (position += length)) };
}

/** The worker's parts around a counting runtime. With a `folder` it saves prefixes there. */
export function serving({ folder, limit = "auto", key = "model", ...settings } = {}) {
  const runtime = countingRuntime(settings);
  const notices = [];
  const store = folder && new PrefixStore(new PrefixFolder(folder, limit, (notice) => notices.push(notice)), key);
  const cache = new PrefixCache(runtime, store);
  return { runtime, cache, scheduler: new Scheduler(runtime, cache), notices };
}

/** Gives an answer's tokens, and how many of the prompt's were reused. */
export async function ask({ runtime, scheduler }, prompt, { maxTokens = 3, cancelled = () => false, onLogits } = {}) {
  const result = { tokens: [] };
  const emit = (event) => {
    if (event.type === "start") result.cached = event.cachedTokens;
    if (event.type === "token") result.tokens.push(event.token);
  };
  const request = { prompt, sampling: GREEDY, endTokens: [], maxTokens };
  const generation = new Generation(request, runtime.plan.context, { cancelled, emit });
  const receive = generation.receive.bind(generation);
  generation.receive = (logits) => {
    onLogits?.(logits);
    receive(logits);
  };
  await scheduler.generate(generation);
  return result;
}

/** The same, for an answer that must be whole and as from a fresh start. */
export async function askRightly(server, prompt, options = {}) {
  const result = await ask(server, prompt, options);
  expect(result.tokens).toEqual(rightAnswer(prompt.tokens, options.maxTokens ?? 3, server.runtime.recurrent));
  return result;
}

export const reused = async (server, ...messages) => (await askRightly(server, promptOf(...messages))).cached;

/** The tokens of each pass. */
export const passSizes = ({ runtime }) => runtime.passes.map((pass) => pass.flatMap(({ tokens }) => tokens).length);
