import { copyFileSync, mkdirSync, readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { convertModel } from "../../src/convert/convert.js";
import { evaluateTokens } from "../../src/engine/measure/evaluate.js";
import { planRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { hostCard } from "../gpu/host-device.js";
import { fixture, readFloats, scratchFolder } from "../support/files.js";
import { relativeError } from "../support/numbers.js";
import { HEAD_MODELS, withRuntime } from "../support/runtime.js";

const SIDE = fixture("mtp", "qwen3_5_moe", "side");
const qwen = HEAD_MODELS.find(({ name }) => name === "qwen3_5_moe with a head");
const caller = { cancelled: () => false, emit() {} };

/** Checks the head's rows for the prompt, the chain after it, and every round. */
async function expectReference(runtime, { folder, tokens, greedy, drafts, rounds }) {
  const draftLogitsFile = join(scratchFolder(), "draft.f32");
  const state = runtime.createSequence();
  await evaluateTokens(runtime, state, { tokens, greedy: 0, draftLogitsFile }, caller);
  expect(relativeError(readFloats(draftLogitsFile), readFloats(join(folder, "draft-logits.f32")))).toBeLessThan(1e-4);

  const chain = [];
  expect(await runtime.predict(state, greedy[0], 3, (logits) => chain.push(...logits))).toEqual(drafts);
  expect(relativeError(chain, readFloats(join(folder, "chain-logits.f32")))).toBeLessThan(1e-4);

  const seen = [];
  const predict = runtime.predict.bind(runtime);
  runtime.predict = async (...args) => {
    const generated = state.position - tokens.length + 1;
    seen.push({ generated, drafts: await predict(...args) });
    return seen.at(-1).drafts;
  };
  state.truncate(0);
  const result = await evaluateTokens(runtime, state, { tokens, greedy: greedy.length, speculates: true }, caller);
  expect(seen).toEqual(rounds.map(({ generated, drafts }) => ({ generated, drafts })));
  const acceptedTokens = rounds.reduce((sum, { accepted }) => sum + accepted, 0);
  expect(result).toMatchObject({ greedy, draftedTokens: 3 * rounds.length, acceptedTokens });
}

const check = (path, model, options = {}, observer = {}) =>
  withRuntime(
    path,
    { precision: "exact", draft: 3, ...options },
    (runtime) => expectReference(runtime, model),
    observer,
  );

const plan = (path, options = {}, notice = expect.unreachable) =>
  planRuntime(openCheckpoint(path), { heat: "off", context: 128, ...options }, notice).then(({ plan }) => plan);

/** A folder with copies of these files, by their new names. */
function folderOf(files) {
  const folder = scratchFolder();
  mkdirSync(join(folder, "MTP"));
  for (const [name, source] of Object.entries(files)) copyFileSync(source, join(folder, name));
  return folder;
}

test.each(HEAD_MODELS)("$name drafts as the reference does", (model) => check(model.path, model));

describe.each(HEAD_MODELS.filter(({ name }) => !name.includes("GGUF")))("$name", (model) => {
  test("drafts alike in small chunks, with no expert cache", () =>
    check(model.path, model, { chunk: 5, expertCacheBytes: 0 }));

  test("drafts alike with the model on a card", () => check(model.path, model, { gpu: [hostCard()], place: "all" }));

  test("keeps its head through convert", async () => {
    const packed = join(scratchFolder(), "packed");
    await convertModel(openCheckpoint(model.path), packed, { experts: "keep", trunk: "keep", threads: 1 });
    await check(packed, model);
  });
});

describe("a side file", () => {
  const [model, head] = [join(SIDE, "model.gguf"), join(SIDE, "mtp-model.gguf")];

  test("is found beside the model", () => check(model, qwen));

  test("is found in MTP/, among the heads of other models", async () => {
    const other = fixture("mtp", "glm4_moe", "model.gguf");
    const folder = folderOf({ "a.gguf": model, "mtp-a.gguf": other, "MTP/mtp-b.gguf": head });
    await check(join(folder, "a.gguf"), qwen, {}, { notice: expect.unreachable });
  });

  test("can be named, even for safetensors", () => check(qwen.path, qwen, { draftModel: head }));

  test("goes into a converted model", async () => {
    const packed = join(scratchFolder(), "packed");
    await convertModel(openCheckpoint(model), packed, { experts: "keep", trunk: "keep", threads: 1 });
    await check(packed, qwen);
  });

  test("that is cut short is a notice, unless it was named", async () => {
    const folder = folderOf({ "a.gguf": model, "mtp-a.gguf": head });
    truncateSync(join(folder, "mtp-a.gguf"), readFileSync(head).length - 1000);
    const notices = [];
    const planned = await plan(join(folder, "a.gguf"), {}, (notice) => notices.push(notice));
    expect(planned.predictionHeadBytes).toBeUndefined();
    expect(notices).toEqual([expect.stringMatching(/mtp-a.gguf is left out/)]);
    await expect(plan(model, { draftModel: join(folder, "mtp-a.gguf") })).rejects.toThrow(/mtp-a.gguf/);
  });

  test.each([
    [fixture("mtp", "glm4_moe", "model.gguf"), /its architecture is glm4moe/],
    [model, /it has no prediction head/],
    [join(SIDE, "absent.gguf"), /absent.gguf/],
  ])("that is wrong is refused: %#", (draftModel, message) =>
    expect(plan(model, { draftModel })).rejects.toThrow(message),
  );
});

test("the plan counts the head, and leaves it out before any expert", async () => {
  const without = await plan(qwen.path, { draft: "off" });
  const roomy = await plan(qwen.path);
  expect(without.predictionHeadBytes).toBeUndefined();
  expect(roomy.totalBytes - without.totalBytes).toBeGreaterThanOrEqual(roomy.predictionHeadBytes);

  const ramBytes = roomy.totalBytes - roomy.predictionHeadBytes / 2;
  const tight = await plan(qwen.path, { ramBytes });
  expect(tight).toMatchObject({ residentShare: 1, minimumBytes: roomy.minimumBytes });
  expect(tight.predictionHeadBytes).toBeUndefined();
  expect((await plan(qwen.path, { ramBytes, draft: 2 })).predictionHeadBytes).toBe(roomy.predictionHeadBytes);
});

test("the head forgets what a sequence takes back, and does without what it never saw", async () => {
  const { path, tokens, greedy, drafts } = HEAD_MODELS.find(({ name }) => name === "glm4_moe with a head");
  await withRuntime(path, { precision: "exact", draft: 3, context: 256, sequences: 2 }, async (runtime) => {
    const [state, copy] = [runtime.createSequence(), runtime.createSequence()];
    const feed = (into, part) =>
      runtime.forward([{ kind: "prefill", tokens: part, state: into, logitsWanted: "none" }]);
    await feed(state, [...tokens, ...tokens.toReversed()]);
    state.truncate(0);
    await feed(state, tokens);
    expect(await runtime.predict(state, greedy[0], 3)).toEqual(drafts);

    for (const [i, buffer] of copy.buffersAt(tokens.length).entries()) buffer.set(state.buffers(tokens.length)[i]);
    expect(await runtime.predict(copy, greedy[0], 3)).toEqual([]);
    await feed(copy, greedy.slice(0, 1));
    expect(await runtime.predict(copy, greedy[1], 3)).toHaveLength(3);
  });
});
