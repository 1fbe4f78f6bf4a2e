import { readFileSync } from "node:fs";
import { createChatFormat } from "../../src/chat/format.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { fixture } from "../support/files.js";

export const visionFile = (name = "") => fixture("vision", name);
export const FOLDER = visionFile();
export const GGUF = visionFile("model.gguf");
export const EXPECTED = JSON.parse(readFileSync(visionFile("expected.json"), "utf8"));
export const [EXACT, RESIZED] = EXPECTED.images.map(({ file }) => readFileSync(visionFile(file)));

export const dataUrl = (file) => `data:image/png;base64,${file.toString("base64")}`;
export const partOf = (item) =>
  typeof item === "string" ? { type: "text", text: item } : { type: "image_url", image_url: { url: dataUrl(item) } };
/** A user's message of texts and pictures' files. */
export const asking = (...items) => ({ role: "user", content: items.map(partOf) });

export function promptOf(path, sight, messages) {
  const checkpoint = openCheckpoint(path);
  return createChatFormat(checkpoint, loadTokenizer(checkpoint)).prompt(messages, { sight });
}

/** The logits of a prompt's last positions, fed `step` tokens at a time. */
export async function lastLogits(runtime, { tokens, pictures }, rows, step = runtime.plan.chunk) {
  const [state, all] = [runtime.createSequence(), []];
  for (let at = 0; at < tokens.length; at += step) {
    const own = tokens.slice(at, at + step);
    const onLogits = (logits, index) => at + index >= tokens.length - rows && all.push(logits.slice());
    const logitsWanted = at + step > tokens.length - rows ? "all" : "none";
    await runtime.forward([
      { kind: own.length === 1 ? "decode" : "prefill", tokens: own, state, pictures, logitsWanted, onLogits },
    ]);
  }
  return Float32Array.from(all.flatMap((row) => [...row]));
}
