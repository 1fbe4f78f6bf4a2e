import { expect, test } from "vitest";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { PrefixFolder } from "../../src/engine/prefix/folder.js";
import { PrefixStore } from "../../src/engine/prefix/store.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { ask } from "../engine/serving.js";
import { fixture, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { withRuntime } from "../support/runtime.js";
import { hostCard } from "./host-device.js";

const message = (seed, length) => Array.from({ length }, (_, i) => (seed * 101 + i * i) % 370);
const SYSTEM = message(1, 260);
const chat = (seed) => ({ tokens: [...SYSTEM, ...message(seed, 9)], boundaries: [260, 266] });

/** For each round of concurrent prompts, what was reused and the logits of every token. */
function serve(options, folder, rounds) {
  const settings = { precision: "exact", threads: 1, context: 300, sequences: 2, ...options };
  return withRuntime(fixture("models", "qwen3_5_moe"), settings, async (runtime) => {
    const cache = new PrefixCache(
      runtime,
      new PrefixStore(new PrefixFolder(folder, "auto", expect.unreachable), "key"),
    );
    const server = { runtime, scheduler: new Scheduler(runtime, cache) };
    const answer = async (seed) => {
      const logits = [];
      const { cached } = await ask(server, chat(seed), { onLogits: (row) => logits.push(...row) });
      return { cached, logits: Float32Array.from(logits) };
    };
    const answers = [];
    for (const seeds of rounds) answers.push(...(await Promise.all(seeds.map(answer))));
    await cache.free();
    return answers;
  });
}

test("state on a card is shared between sequences, saved and loaded", async () => {
  const folder = scratchFolder();
  const onCard = () => ({ gpu: [hostCard()], place: "all" });
  const answers = [...(await serve(onCard(), folder, [[2, 3], [4]])), ...(await serve(onCard(), folder, [[2]]))];
  expect(answers.map(({ cached }) => cached)).toEqual([0, 260, 260, 260]);
  const onCpu = await serve({}, scratchFolder(), [[2], [3], [4], [2]]);
  for (const [i, { logits }] of answers.entries()) expect(relativeError(logits, onCpu[i].logits)).toBeLessThan(1e-4);
});
