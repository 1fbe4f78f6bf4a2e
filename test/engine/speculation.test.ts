import { describe, expect, test } from "vitest";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { lentCard } from "../gpu/cards.js";
import { hostCard } from "../gpu/host-device.js";
import { fixture } from "../support/files.js";
import { withRuntime } from "../support/runtime.js";
import { answerAll, DRAFTERS, drawRequest, expectPlainAnswers, MODELS, scriptedSpeculator } from "./drafting.js";

test.each(MODELS)("$name gives the tokens, logprobs and state of plain decoding, whatever is drafted", (model) =>
  // Only a pass that waits for experts is long enough to be cancelled half-way.
  expectPlainAnswers(model, 0, ["qwen4_exp", "gpt_oss"].includes(model.name) ? { expertCacheBytes: 0 } : {}),
);

describe.each(["qwen4_exp", "gpt_oss"])("on a card, %s", (name) => {
  const { path, tokens } = MODELS.find((model) => model.name === name);
  const settings = { draft: 4, threads: 1, precision: "exact" };
  const request = drawRequest(seededRandom(5), tokens);
  const erratic = (runtime, plain) => scriptedSpeculator(runtime, [...plain], DRAFTERS.erratic, seededRandom(1));

  test("verifies and commits, and goes on on the CPU if the card fails", async () => {
    const device = await hostCard().open();
    const run = (card, speculator) =>
      withRuntime(path, { ...settings, gpu: [card], place: "all" }, async (runtime) => {
        const result = await answerAll(runtime, [request], speculator?.(runtime));
        return { ...result, backend: runtime.backend };
      });
    const plain = (await run(lentCard(device))).answers;
    const card = lentCard(device);
    const drafted = await run(card, (runtime) => erratic(runtime, plain));
    expect(drafted.answers).toEqual(plain);
    expect(drafted.totals.accepted).toBeGreaterThan(0);

    // Each pass ends with a wait for its logits, so the dispatches that follow one are often a commit's.
    const waits = [...card.calls.keys()].filter((i) => card.calls[i] === "wait" && card.calls[i + 1] === "dispatch");
    const commits = waits.filter((i) => card.calls.indexOf("flush", i) < card.calls.indexOf("upload", i));
    for (const failAt of [Math.floor(card.calls.length * 0.8), ...commits.slice(-1).map((i) => i + 3)]) {
      const recovered = await run(lentCard(device, { failAt }), (runtime) => erratic(runtime, plain));
      expect(recovered.backend).not.toContain("webgpu");
      expect(recovered.answers[0].text).toEqual(plain[0].text);
      expect(recovered.answers[0].position).toBe(plain[0].position);
    }
    await device.close();
  });
});

test("the longest pass that auto allows fits the scratch memory, for several sequences too", async () => {
  await withRuntime(fixture("models", "qwen4_exp"), { chunk: 40, sequences: 2 }, async (runtime) => {
    const { mostDrafts, mostRows } = runtime.speculation;
    const rows = Math.min(mostDrafts + 1, mostRows - 2);
    const segments = [rows, Math.min(mostRows - rows, mostDrafts + 1)].map((length) => ({
      kind: "verify",
      tokens: Array(length).fill(1),
      state: runtime.createSequence(),
      logitsWanted: "all",
      accepts: () => true,
    }));
    expect(await runtime.forward(segments)).toBe(true);
    expect(segments.map(({ state }) => state.position)).toEqual(segments.map(({ tokens }) => tokens.length));
  });
});

test("a pass refuses more drafts than its rings or its scratch memory have room for", async () => {
  await withRuntime(fixture("models", "gpt_oss"), { draft: 31 }, async (runtime) => {
    const { mostDrafts } = runtime.speculation;
    expect(mostDrafts).toBeLessThan(31);
    const segment = { kind: "verify", tokens: Array(mostDrafts + 2).fill(1), logitsWanted: "all" };
    await expect(runtime.forward([{ ...segment, state: runtime.createSequence() }])).rejects.toThrow(/at most/);
  });
});
