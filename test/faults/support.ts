import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openCheckpoint } from "../../src/formats/open.js";
import { HYBRID, PLAIN, user } from "../library/support.js";
import { serveProcess } from "../server/process.js";
import { scratchFolder } from "../support/files.js";
import { fileWith } from "../support/folders.js";

export const CHAT = "/v1/chat/completions";
/** Long enough for its prefix to be saved. Log probabilities show a difference that the text might not. */
export const ASK = { temperature: 0, max_tokens: 4, logprobs: true, messages: [user("A long start. ".repeat(30))] };
/** 32 answers, each of which its schema keeps from ending. */
export const ENDLESS = {
  prompt: Array(32).fill("Once"),
  max_tokens: 4000,
  temperature: 0,
  stream: true,
  response_format: { type: "json_schema", json_schema: { schema: { type: "string", minLength: 1_000_000 } } },
};
/** Every expert is read from the file each time that it is used. */
export const STREAMING = ["--expert-cache", 0, "--threads", 1, "--parallel", 1];

/** The bytes of a model, and of a fine-tune that differs in the first expert of its first layer. */
export function twins() {
  const original = readFileSync(HYBRID);
  const { offset, bytes, shape } = openCheckpoint(HYBRID).tensors.get("blk.0.ffn_down_exps.weight");
  return [original, Buffer.from(original).fill(0, offset, offset + bytes / shape[0])];
}

export const modelFile = (bytes = readFileSync(HYBRID)) => fileWith("model.gguf", bytes);

/** A copy of a model's folder, with changes to its JSON files. */
export function changedModel(changes) {
  const folder = scratchFolder();
  cpSync(PLAIN, folder, { recursive: true });
  for (const [name, change] of Object.entries(changes)) {
    const path = join(folder, name);
    writeFileSync(path, JSON.stringify(change(JSON.parse(readFileSync(path, "utf8")))));
  }
  return folder;
}

export const withTemplate = (chat_template) =>
  changedModel({ "tokenizer_config.json": (config) => ({ ...config, chat_template }) });

/** A server that is killed when the test ends. `ask` gives a status with a body, and `health` a status with its word. */
export async function serving({ onTestFinished }, model, flags = STREAMING, env = {}) {
  const server = await serveProcess(model, flags, env);
  onTestFinished(() => server.stop("SIGKILL"));
  const ask = async (body = ASK, path = CHAT) => {
    const response = await server.post(path, body);
    return { status: response.status, ...(await response.json()) };
  };
  const health = async () => {
    const response = await fetch(`${server.url}/health`);
    return { code: response.status, ...(await response.json()) };
  };
  return { ...server, ask, health };
}

export const SOON = { timeout: 60_000, interval: 50 };
