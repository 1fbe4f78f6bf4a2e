import { onTestFinished } from "vitest";
import { loadModel } from "../../src/index.js";
import { fixture } from "../support/files.js";

/** The released session in the fixtures names this file by its fingerprint, so it must stay as it is, in F32. */
export const HYBRID = fixture("models", "qwen3_5_moe", "model.gguf");
export const PLAIN = fixture("models", "qwen3_moe");
export const GREEDY = { temperature: 0, maxTokens: 8 };

export const user = (content) => ({ role: "user", content });

/** A model that is closed when the test ends. */
export async function open(path, options = {}) {
  const model = await loadModel(path, { precision: "exact", threads: 1, heat: "off", onNotice() {}, ...options });
  onTestFinished(() => model.close());
  return model;
}

/** An answer's text, with the fields of its last part. */
export async function read(parts) {
  let result = { text: "" };
  for await (const part of parts) result = { ...part, text: result.text + (part.type === "text" ? part.text : "") };
  return result;
}
