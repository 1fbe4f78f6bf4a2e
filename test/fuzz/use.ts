// What the program goes on to do with a file that it has opened.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { createChatFormat } from "../../src/chat/format.js";
import { factsOf } from "../../src/engine/planning/facts.js";
import { ARITHMETIC } from "../../src/engine/planning/host-plan.js";
import { measureNeeds } from "../../src/engine/planning/sizing.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { buildModel } from "../../src/models/registry.js";
import { planMemory } from "../../src/policy/plan.js";
import { logitsOf, withRuntime } from "../support/runtime.js";

const MACHINE = { totalBytes: 2 ** 33, availableBytes: 2 ** 33 };
const TEXT = "The theatre's 12 語\n  é<|im_end|>🌿";

function checkInsideFiles({ tensors, expertRecords = [] }) {
  const banks = Array.from(expertRecords, ([, bank]) => ({ ...bank, bytes: bank.experts * bank.recordBytes }));
  const sizes = {};
  for (const { file, offset, bytes } of [...tensors.values(), ...banks].flatMap((part) => [
    part,
    part.scales ?? part,
  ])) {
    sizes[file] ??= statSync(file).size;
    assert(offset >= 0 && offset + bytes <= sizes[file], "a tensor lies outside its file");
  }
}

/** Opens, builds and plans a model. Loading and running it takes far longer, so only a few get that far. */
export async function useModel(dice, path, runs = dice.oneIn(100)) {
  const checkpoint = openCheckpoint(path);
  checkInsideFiles(checkpoint);
  const model = buildModel(checkpoint, dice.pick(["keep", "keep", "q4"]));
  factsOf(checkpoint, model);
  const precision = dice.pick(Object.keys(ARITHMETIC));
  const { memory } = planMemory(await measureNeeds(model, ARITHMETIC[precision], 1, 0), {}, MACHINE);
  assert(Number.isFinite(memory.totalBytes), "the plan is not a number");
  if (!runs) return;
  const options = { threads: 1, context: 8, precision, expertCacheBytes: dice.pick([0, undefined]) };
  await withRuntime(path, options, (runtime) => logitsOf(runtime, [1, 2, 3], 2));
}

export function useVocabulary(checkpoint) {
  const tokenizer = loadTokenizer(checkpoint);
  const format = createChatFormat(checkpoint, tokenizer);
  const raw = format.raw(TEXT);
  for (const id of raw.tokens) assert(Number.isInteger(id) && id >= 0 && id < tokenizer.size, "a token is no id");
  const reader = format.reply(format.prompt([{ role: "user", content: TEXT }]));
  for (const id of raw.tokens) reader.push(id);
  reader.finish();
}
