// Python's clients against one server with a real model. `.ci/run clients` installs them, and sets MODEL to SmolLM2.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { serveProcess } from "../server/process.js";
import { folderWith } from "../support/folders.js";

const PYTHON = process.env.PYTHON ?? fileURLToPath(new URL("../../.cache/tools/bin/python", import.meta.url));
const MODEL = process.env.MODEL;

const OLLAMA_CLIENT = `
import ollama

client = ollama.Client(host="http://127.0.0.1:11434")
chat, embedder = [model.model for model in client.list().models]
assert client.show(embedder).capabilities == ["embedding"] and len(client.ps().models) == 2
request = dict(model=chat, messages=[{"role": "user", "content": "What is the capital of France?"}])
request["options"] = {"temperature": 0, "num_predict": 12}
answer = client.chat(**request).message.content
assert answer == "".join(part.message.content for part in client.chat(**request, stream=True))
schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Lima"]}}, "required": ["city"]}
print(answer, client.chat(**request, format=schema).message.content)
print(len(client.embed(model=embedder, input=["One", "Two"]).embeddings[1]))
`;

const exampleIn = (page) =>
  /^```python\n(.*?)^```/ms.exec(readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8"))[1];

test("Ollama's client and the docs' retrieval examples run against one server", async () => {
  // A chat model's last token says little about a text. Its mean is good enough to tell three notes apart.
  const embedder = folderWith({ "1_Pooling/config.json": '{"pooling_mode_mean_tokens": true}' });
  for (const name of readdirSync(MODEL)) symlinkSync(join(MODEL, name), join(embedder, name));
  const flags = ["--embedding-model", embedder, "--context", 1024, "--max-tokens", 24, "--threads", 1, "--gpu", "off"];
  const server = await serveProcess(MODEL, flags);
  onTestFinished(() => server.stop("SIGKILL"));
  const run = async (script) => {
    const local = script.replace(/http:\/\/127\.0\.0\.1:\d+/g, server.url);
    const { stdout } = await promisify(execFile)(PYTHON, ["-c", local]);
    console.log(stdout);
    return stdout;
  };
  expect(await run(OLLAMA_CLIENT)).toMatch(/Paris.*"city".*\n576\n$/s);
  for (const page of ["ollama-api.md", "embeddings.md"]) expect(await run(exampleIn(page))).toContain("flowerpot");
  const peakKib = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))[1];
  console.log(`The server's RSS peaked at ${(peakKib / 1024).toFixed(0)} MiB.`);
}, 900_000);
