import { existsSync, readdirSync, readFileSync } from "node:fs";
import { listBackends, usableBackends } from "../../src/backends/select.js";
import { loadRuntime } from "../../src/engine/runtime/load.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { fixture, readFloats } from "./files.js";

/** Every variant that this processor runs, the baseline included. */
export const BACKEND_NAMES = usableBackends().map(({ name }) => name);

export function reportBackends() {
  const absent = listBackends().filter(({ usable }) => !usable);
  console.log(`Backends that ran: ${BACKEND_NAMES.join(", ")}`);
  for (const { name, reason } of absent) console.log(`Backend that could not run: ${name} (${reason})`);
}

const modelsIn = (parent) =>
  readdirSync(fixture(parent)).flatMap((folder) =>
    ["", "model.gguf"]
      .filter((file) => existsSync(fixture(parent, folder, file)))
      .map((file) => ({
        name: file ? `${folder} (GGUF)` : folder,
        path: fixture(parent, folder, file),
        folder: fixture(parent, folder),
        ...JSON.parse(readFileSync(fixture(parent, folder, "expected.json"), "utf8")),
        logits: () => readFloats(fixture(parent, folder, "logits.f32")),
      })),
  );

/** Every fixture model, in each format that it has. A new folder joins all the model tests by being there. */
export const MODELS = modelsIn("models");
/** With those whose reference logits were computed with rounding, and so cannot be matched closely. */
export const ALL_MODELS = [...MODELS, ...modelsIn("waste")];
/** Those with a prediction head. */
export const HEAD_MODELS = modelsIn("mtp").map((model) => ({ ...model, name: `${model.name} with a head` }));

export async function withRuntime(path, options, use, observer = {}) {
  const runtime = await loadRuntime(openCheckpoint(path), { heat: "off", context: 128, ...options }, observer);
  try {
    return await use(runtime);
  } finally {
    await runtime.close();
  }
}

/** A segment that keeps a copy of each position's logits in `into`. A single token is decoded. */
export const recording = (state, tokens, into) => ({
  kind: tokens.length === 1 ? "decode" : "prefill",
  tokens,
  state,
  logitsWanted: "all",
  onLogits: (logits) => into.push(...logits),
});

/** The logits of every position, fed `step` tokens at a time. */
export async function logitsOf(runtime, tokens, step = runtime.plan.chunk, state = runtime.createSequence()) {
  const all = [];
  for (let at = 0; at < tokens.length; at += step) {
    await runtime.forward([recording(state, tokens.slice(at, at + step), all)]);
  }
  return Float32Array.from(all);
}

export const indexOfLargest = (values) => values.reduce((best, value, i) => (value > values[best] ? i : best), 0);

export const sameBits = (a, b) =>
  Buffer.from(a.buffer, a.byteOffset, a.byteLength).equals(Buffer.from(b.buffer, b.byteOffset, b.byteLength));
