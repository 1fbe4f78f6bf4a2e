import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { loadSession, saveSession } from "../../src/engine/prefix/sessions.js";
import { loadRuntime } from "../../src/engine/runtime/load.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { fixture, scratchFolder } from "../support/files.js";
import { ask } from "./serving.js";

const TOKENS = Array.from({ length: 45 }, (_, i) => (i * 37) % 380);

async function load(name, options) {
  const checkpoint = openCheckpoint(fixture("models", name));
  const runtime = await loadRuntime(checkpoint, { heat: "off", ...options });
  const cache = new PrefixCache(runtime);
  onTestFinished(() => runtime.close());
  return { model: { name, fingerprint: checkpoint.fingerprint }, runtime, cache };
}

async function logitsAfter({ runtime, cache }, tokens, boundaries = []) {
  let bits: Uint32Array | undefined;
  const keep = (logits) => {
    bits = new Uint32Array(logits.slice().buffer);
  };
  const { cached } = await ask(
    { runtime, scheduler: new Scheduler(runtime, cache) },
    { tokens, boundaries },
    { maxTokens: 1, onLogits: keep },
  );
  return { cached, bits };
}

test("state that was saved with another trunk is not used", async () => {
  const path = join(scratchFolder(), "saved");
  const original = await load("llama", { trunk: "q8" });
  await logitsAfter(original, TOKENS);
  await saveSession(original, path, { messages: [], tokens: TOKENS });
  expect((await loadSession(await load("llama", { trunk: "q8" }), path)).stale).toBeUndefined();
  expect(await loadSession(await load("llama", {}), path)).toMatchObject({
    tokens: TOKENS,
    stale: "was saved with trunk q8",
  });
});

test.each([
  ["qwen3_5_moe", "exact"],
  ["qwen3_5_moe", "high"],
  ["llama", "high"],
])("logits of %s (%s) are bit-identical after a round trip, from the end and from earlier", async (name, precision) => {
  const path = join(scratchFolder(), "saved");
  const original = await load(name, { precision, context: 64 });
  await logitsAfter(original, TOKENS, [30]);
  await saveSession(original, path, { messages: [], tokens: TOKENS });
  const restored = await load(name, { precision, context: 500 });
  expect(await loadSession(restored, path)).toEqual({ messages: [], tokens: TOKENS });

  for (const cached of [45, 30]) {
    const next = [...TOKENS.slice(0, cached), 5, 6];
    const { bits } = await logitsAfter(original, next, [30]);
    expect(await logitsAfter(restored, next, [30])).toEqual({ cached, bits });
  }
});
