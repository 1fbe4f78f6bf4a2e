import { join } from "node:path";
import { expect, test } from "vitest";
import { open, read, user } from "../library/support.js";
import { fixture, readFloats, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { HEAD_MODELS } from "../support/runtime.js";
import { expectRefusal, json } from "./support.js";

const { path, folder, tokens, greedy } = HEAD_MODELS.find(({ name }) => name === "qwen3_5_moe with a head");

test("eval gives the head's logits, and counts its drafts", async () => {
  const out = join(scratchFolder(), "draft.f32");
  const flags = ["--precision", "exact", "--greedy", greedy.length, "--draft", 3, "--draft-logits-out", out];
  expect(await json(["eval", path, "--tokens", tokens, ...flags])).toMatchObject({
    greedy,
    draftedTokens: 15,
    acceptedTokens: 8,
  });
  expect(relativeError(readFloats(out), readFloats(join(folder, "draft-logits.f32")))).toBeLessThan(1e-4);
});

test("bench counts the tokens that were kept", async () => {
  const { decode, plan } = await json(["bench", path, "--prompt", 0, "--generate", 41, "--draft", 3, "--accept", 1]);
  expect(decode).toMatchObject({ tokens: 41, draftedTokens: 30, acceptedTokens: 30 });
  expect(plan.predictionHeadBytes).toBeGreaterThan(0);
});

test("what cannot work is refused", async () => {
  await expectRefusal(["bench", path, "--accept", 1.5], /from 0 to 1/);
  await expectRefusal(["run", path, "Hi", "--draft", 32], /--draft.*0 to 31/);
  const out = join(scratchFolder(), "draft.f32");
  await expectRefusal(
    ["eval", fixture("models", "llama"), "--tokens", "1,2", "--draft-logits-out", out],
    /no prediction/,
  );
});

test("answers with a schema, a stop string and a reused prefix are the same with drafts", async () => {
  const converse = async (draft) => {
    const model = await open(path, { draft, context: 256 });
    const schema = { type: "array", items: { enum: ["one two", "three"] }, minItems: 5, maxItems: 5 };
    const messages = [user('["one two", "three", "one two"]')];
    const options = { schema, seed: 4, temperature: 0.3, presencePenalty: 0.2, maxTokens: 40 };
    return [await read(model.chat(messages, options)), await read(model.chat(messages, { ...options, stop: "," }))];
  };
  const [plain, drafted] = [await converse("off"), await converse(4)];
  const outcome = ({ tokens, finishReason, usage }) => [tokens, finishReason, usage.cachedTokens];
  expect(drafted.map(outcome)).toEqual(plain.map(outcome));
  expect(plain[0].usage.draftedTokens).toBe(0);
  expect(drafted[0].usage.draftedTokens).toBeGreaterThan(0);
});
