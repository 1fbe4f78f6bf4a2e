// The files that tierwise writes for itself. Most inputs get their checksums back, to reach the code behind those.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { PrefixCache } from "../../src/engine/prefix/cache.js";
import { loadSession, saveSession } from "../../src/engine/prefix/sessions.js";
import { loadRuntime } from "../../src/engine/runtime/load.js";
import { Scheduler } from "../../src/engine/scheduler/scheduler.js";
import { TierwiseError } from "../../src/errors.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { ModelSession } from "../../src/library/session.js";
import { writeHeat } from "../../src/store/experts/heat-file.js";
import { SavedHeat } from "../../src/store/experts/saved-heat.js";
import { rightAnswer } from "../engine/counting-runtime.js";
import { ask, promptOf, run, serving } from "../engine/serving.js";
import { fixture, scratchFolder } from "../support/files.js";
import { u32 } from "../support/gguf.js";
import { writeSparse } from "./files.js";
import { entriesIn, mutateBytes, mutateJsonFile, mutateText } from "./mutations.js";

export function heat() {
  const path = join(scratchFolder(), "heat");
  const identity = { fingerprint: "0", layers: 3, expertsPerLayer: 8 };
  writeHeat(path, identity, new Float32Array(24).fill(0.25));
  const original = readFileSync(path);
  return (dice) => {
    const content = dice.repeat(original.subarray(0, -32), (bytes) => mutateBytes(dice, bytes));
    const checksum = dice.oneIn(10) ? original.subarray(-32) : createHash("sha256").update(content).digest();
    writeSparse(path, Buffer.concat([content, checksum]));
    const again = new SavedHeat(path, identity, assert.fail).heat.save();
    assert(again.every(Number.isFinite), "the heat would be saved with a value that is not finite");
  };
}

const SESSION_HEADER_AT = 20;
const MESSAGES = [
  { role: "user", content: [{ type: "text", text: "Hi" }] },
  { role: "assistant", reasoning: "So", tool_calls: [{ id: "a", function: { name: "f", arguments: "{}" } }] },
];

async function savedSession(name, path) {
  const checkpoint = openCheckpoint(fixture("models", name));
  const runtime = await loadRuntime(checkpoint, { heat: "off", threads: 1, context: 32 });
  const cache = new PrefixCache(runtime);
  const model = { name, fingerprint: checkpoint.fingerprint };
  const residence = { model, runtime, cache, scheduler: new Scheduler(runtime, cache) };
  const tokens = [3, 1, 4, 1, 5, 9];
  await ask(residence, { tokens, boundaries: [3] }, { maxTokens: 1 });
  await saveSession(residence, path, { messages: MESSAGES, tokens });
  const file = readFileSync(path);
  const end = SESSION_HEADER_AT + file.readUInt32LE(12);
  return { residence, file, header: JSON.parse(file.subarray(SESSION_HEADER_AT, end)), state: file.subarray(end) };
}

export async function session() {
  const path = join(scratchFolder(), "session");
  const seeds = [await savedSession("llama", path), await savedSession("qwen3_5", path)];
  const grafts = entriesIn(seeds.map(({ header }) => header));
  return async (dice) => {
    const { residence, file, header, state } = dice.pick(seeds);
    const sealed = (json, body) =>
      Buffer.concat([file.subarray(0, 12), u32(json.length), u32(crc32(json)), json, body]);
    const withState = (body) => {
      const [first, ...others] = header.sections;
      const sections = [{ ...first, checksum: crc32(body.subarray(0, first.bytes)) }, ...others];
      return sealed(Buffer.from(JSON.stringify({ ...header, sections })), body);
    };
    const bytes = dice.either(...Array(4).fill(() => sealed(mutateJsonFile(dice, header, grafts), state)), () =>
      dice.oneIn(2) ? mutateBytes(dice, file) : withState(mutateBytes(dice, state)),
    );
    writeSparse(path, bytes);
    const conversation = await loadSession(residence, path);
    assert(Array.isArray(new ModelSession(undefined, conversation).messages));
    if (!dice.oneIn(30)) return;
    await ask(residence, { tokens: [...conversation.tokens, 2], boundaries: [] }, { maxTokens: 1 });
  };
}

const PREFIX_HEADER_BYTES = 16;

/** A bad prefix is never an error: it is dropped with a notice, which counts as a refusal here. */
export function prefixes() {
  const [source, folder] = [fixture("prefixes", "version-1"), scratchFolder()];
  const originals = readdirSync(source).map((name) => [name, readFileSync(join(source, name))]);
  const prompt = promptOf(run(1, 300));
  return async (dice) => {
    const index = dice.below(originals.length);
    let [name, bytes] = originals[index];
    if (dice.oneIn(4))
      name = mutateText(dice, name, [..."0123456789-"])
        .replace(/[^\w.-]/g, "")
        .slice(0, 200);
    else bytes = mutateBytes(dice, bytes);
    const isSealed = bytes.length >= PREFIX_HEADER_BYTES && dice.oneIn(2);
    if (isSealed) {
      bytes = Buffer.from(bytes);
      bytes.writeUInt32LE(crc32(bytes.subarray(PREFIX_HEADER_BYTES), crc32(name)), 12);
    }
    for (const left of readdirSync(folder)) rmSync(join(folder, left));
    for (const file of originals.with(index, [/\w/.test(name) ? name : "0", bytes]))
      writeSparse(join(folder, file[0]), file[1]);
    const server = serving({ folder, limit: 1 });
    const { tokens } = await ask(server, prompt, { maxTokens: 1 }).catch(assert.ifError);
    if (!isSealed) assert.deepEqual(tokens, rightAnswer(prompt.tokens, 1, server.runtime.recurrent));
    const refusal = server.notices.find((notice) => notice.startsWith("The saved prefix"));
    if (refusal) throw new TierwiseError(refusal);
  };
}
