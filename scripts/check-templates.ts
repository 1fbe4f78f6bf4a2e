// Compares our prompts with transformers' for each NAME.jinja in a folder, and reads the templates' own calls back.
// Usage: tsx scripts/check-templates.ts FOLDER [PYTHON]
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { run } from "../bench/command.js";
import { runScript } from "../bench/script.js";
import { type ChatFormat, createChatFormat } from "../src/chat/format.js";
import { TierwiseError } from "../src/errors.js";
import type { Checkpoint } from "../src/formats/checkpoint.js";
import { loadTokenizer } from "../src/formats/tokenizer/vocabulary.js";
import { readText } from "../src/platform/files.js";
import type { Tokenizer } from "../src/text/tokenizer.js";
import { Checks } from "./checks.js";
import { CASES, type Case } from "./template-cases.js";

const RENDERER = fileURLToPath(new URL("render-templates.py", import.meta.url));
const NAMED_TOKENS = { bos_token: "<|bos|>", eos_token: "<|eos|>" };
const TAG = /<[|｜][^\s|｜]+[|｜]>|｜DSML｜/g;

interface Model {
  tokenizer: Tokenizer;
  format: ChatFormat;
}

/** A vocabulary of bytes, and the control tokens that the template names. */
function modelWith(source: string, folder: string): Model {
  const tags = new Set([...Object.values(NAMED_TOKENS), ...(source.match(TAG) ?? [])]);
  const files: Record<string, string> = {
    "tiktoken.model": Array.from({ length: 256 }, (_, byte) => `${btoa(String.fromCharCode(byte))} ${byte}\n`).join(""),
    "specials.json": JSON.stringify([...tags].map((text, index) => ({ id: 256 + index, text }))),
    "tokenizer_config.json": JSON.stringify({ ...NAMED_TOKENS, chat_template: source }),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const companion = (name: string): string | undefined => (name in files ? join(folder, name) : undefined);
  const checkpoint = { name: "The model", format: "safetensors", path: folder, config: {}, companion } as Checkpoint;
  const tokenizer = loadTokenizer(checkpoint);
  return { tokenizer, format: createChatFormat(checkpoint, tokenizer) };
}

/** The case as a user of transformers would give it. Some templates want a call's arguments as text. */
function forTransformers({ messages, settings }: Case, argumentsAsText: boolean): object {
  const { tools, thinking, reasoningEffort } = settings;
  const effort = thinking === false ? "low" : reasoningEffort;
  return {
    tools,
    variables: {
      ...NAMED_TOKENS,
      enable_thinking: thinking,
      thinking,
      reasoning_effort: effort,
      thinking_effort: effort,
    },
    messages: messages.map(({ reasoning, tool_calls, ...message }) => ({
      ...message,
      reasoning_content: reasoning,
      thinking: reasoning,
      tool_calls: tool_calls?.map(({ function: { name, arguments: values }, ...call }) => ({
        ...call,
        function: { name, arguments: argumentsAsText ? JSON.stringify(values) : values },
      })),
    })),
  };
}

const callsOf = ({ messages }: Case): unknown[] =>
  messages.flatMap(({ tool_calls }) => tool_calls ?? []).map((call) => call.function);

/** The calls that are found in a prompt's history, when it is read as a reply. */
function readBack({ tokenizer, format }: Model, { settings }: Case, text: string): unknown[] {
  const history = tokenizer.encode(text.slice(text.indexOf("First question")));
  const reader = format.reply({ tokens: [], boundaries: [], opens: "text" }, settings);
  return [...history.flatMap((token) => reader.push(token)), ...reader.finish()].flatMap((part) =>
    part.type === "toolCall" ? { name: part.name, arguments: JSON.parse(part.arguments) } : [],
  );
}

function firstDifference(ours: string, theirs: string): string {
  let at = 0;
  while (ours[at] === theirs[at]) at++;
  return [ours, theirs].map((text) => JSON.stringify(text.slice(Math.max(at - 30, 0), at + 50))).join(" is not ");
}

/** Where transformers fails or loses a part of the case, ours must differ, and show it all. */
function judge(model: Model, sample: Case, theirs: string | null): string {
  const { tokens } = model.format.prompt(sample.messages, sample.settings);
  const ours = Buffer.concat(tokens.map((id) => model.tokenizer.bytesOf(id))).toString();
  const calls = callsOf(sample);
  const hasCalls = (text: string): boolean =>
    !sample.settings.tools || isDeepStrictEqual(readBack(model, sample, text), calls);
  const isWhole = (text: string): boolean => sample.words.every((word) => text.includes(word));
  if (theirs !== null && isWhole(theirs) && ours === theirs) return hasCalls(ours) ? "equal" : "its calls are misread";
  if (theirs !== null && isWhole(theirs) && hasCalls(theirs)) return firstDifference(ours, theirs);
  return isWhole(ours) && hasCalls(ours) ? "completed" : "ours lacks a part of it";
}

await runScript((): void => {
  const [folder, python = "python3"] = process.argv.slice(2);
  if (!folder) throw new TierwiseError("Usage: tsx scripts/check-templates.ts FOLDER [PYTHON]");
  const names = readdirSync(folder).filter((name) => name.endsWith(".jinja"));
  const sources = names.map((name) => readText(join(folder, name)));
  const scratch = mkdtempSync(join(tmpdir(), "tierwise-templates-"));
  const checks = new Checks();
  try {
    const [withObjects, withTexts] = [false, true].map((asText): (string | null)[][] => {
      const cases = CASES.map((sample) => forTransformers(sample, asText));
      writeFileSync(join(scratch, "cases.json"), JSON.stringify(sources.map((source) => ({ source, cases }))));
      return JSON.parse(run(python, RENDERER, join(scratch, "cases.json")));
    });
    for (const [index, name] of names.entries()) {
      const model = modelWith(sources[index], scratch);
      const takesText = CASES.every((sample, i) => callsOf(sample).length === 0 || withObjects[index][i] === null);
      const verdicts = CASES.map((sample, i) => {
        try {
          return judge(model, sample, (takesText ? withTexts : withObjects)[index][i]);
        } catch (error) {
          return (error as Error).message;
        }
      });
      const count = (verdict: string): number => verdicts.filter((other) => other === verdict).length;
      const failed = verdicts.findIndex((verdict) => verdict !== "equal" && verdict !== "completed");
      const failure = failed < 0 ? "" : `; ${CASES[failed].name}: ${verdicts[failed]}`;
      checks.report(
        failed < 0,
        `${name}: ${count("equal")} equal, ${count("completed")} completed of ${CASES.length}${failure}`,
      );
    }
  } finally {
    rmSync(scratch, { recursive: true });
  }
  checks.finish();
});
