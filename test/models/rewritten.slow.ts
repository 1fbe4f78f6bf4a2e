import { describe, expect, test } from "vitest";
import { convertModel } from "../../src/convert/convert.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { buildModel } from "../../src/models/registry.js";
import { hostCard } from "../gpu/host-device.js";
import { scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { REWRITTEN } from "../support/rewritten.js";
import { BACKEND_NAMES, logitsOf, MODELS, sameBits, withRuntime } from "../support/runtime.js";
import { ggufVariant } from "../support/variants.js";

const reference = (name) => MODELS.find((model) => model.name === name);
const run = (path, tokens, options = {}, step = undefined) =>
  withRuntime(path, { precision: "exact", ...options }, (runtime) => logitsOf(runtime, tokens, step));
const noticesOf = (path) => buildModel(openCheckpoint(path)).notices;

test.each(REWRITTEN)("$title gives its fixture's logits on every backend, however it is run", async (form) => {
  const { tokens, logits } = reference(form.fixture);
  const path = form.write();
  for (const backend of BACKEND_NAMES) {
    const actual = await run(path, backend === "baseline" ? tokens.slice(0, 3) : tokens, { backend });
    expect(relativeError(actual, logits().subarray(0, actual.length)), backend).toBeLessThan(1e-4);
  }
  const onCard = await run(path, tokens, { gpu: [hostCard()], place: "all", threads: 1 });
  expect(relativeError(onCard, logits()), "a card").toBeLessThan(1e-4);
  const expected = await run(path, tokens, { precision: "high", threads: 1 });
  expect(sameBits(await run(path, tokens, { precision: "high", expertCacheBytes: 0 }, 1), expected)).toBe(true);
  // Only the release's own number of experts makes its groups certain.
  expect(noticesOf(path)).toEqual(form.title.includes("older") ? [expect.stringContaining("keeps 4 of 8 groups")] : []);
});

test.each(["MLX's Qwen3.6", "Ollama's Qwen3.6", "Ollama's first gpt-oss"])("%s can be converted", async (title) => {
  const form = REWRITTEN.find((form) => form.title === title);
  const { tokens, logits } = reference(form.fixture);
  const { path } = await convertModel(openCheckpoint(form.write()), scratchFolder(), {
    experts: "keep",
    trunk: "keep",
  });
  expect(relativeError(await run(path, tokens), logits())).toBeLessThan(1e-4);
});

describe("an older GGUF", () => {
  const { tokens } = reference("deepseek_v3");
  const ungrouped = { expert_group_count: undefined, expert_group_used_count: undefined };
  const deepseek = (settings) => ggufVariant("deepseek_v3", { ...ungrouped, ...settings });

  test("of Kimi K2 has no groups, and YaRN's ramp from 1", async () => {
    const k2 = (beta) => deepseek({ "tokenizer.ggml.pre": "kimi-k2", "rope.scaling.yarn_beta_fast": beta });
    const logits = await run(k2(undefined), tokens);
    expect(logits).toEqual(await run(deepseek({ expert_group_count: 1, "rope.scaling.yarn_beta_fast": 1 }), tokens));
    expect(relativeError(await run(k2(32), tokens), logits)).toBeGreaterThan(0.01);
    expect(noticesOf(k2(undefined))).toEqual([]);
  });

  test("whose groups cannot be known says so", () => {
    expect(noticesOf(deepseek({}))).toEqual([expect.stringContaining("does not say how its experts are grouped")]);
  });

  test("with a RoPE factor and no type scales linearly", async () => {
    const scaled = (type) => run(ggufVariant("qwen3", { "rope.scaling.factor": 4, "rope.scaling.type": type }), tokens);
    expect(await scaled(undefined)).toEqual(await scaled("linear"));
    expect(await scaled(undefined)).not.toEqual(await scaled("none"));
  });
});
