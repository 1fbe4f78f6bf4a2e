import { expect, it } from "vitest";
import { createChatFormat } from "../../src/chat/format.js";
import { openCheckpoint } from "../../src/formats/open.js";
import { readChatSettings } from "../../src/formats/tokenizer/chat-settings.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { fixture } from "../support/files.js";
import { ALPHABET, byteTokenizerJson, folderWith, ggufWith } from "../text/vocabularies.js";
import { chatWith } from "./formats.js";

const json = byteTokenizerJson({ control: ["<s>", "</s>"] });
const settingsOf = (checkpoint) => readChatSettings(checkpoint, loadTokenizer(checkpoint));
const inFolder = (files, config = {}) => settingsOf(folderWith({ "tokenizer.json": json, ...files }, config));
const inGguf = (keys, metadata = {}) =>
  settingsOf(ggufWith({ model: "gpt2", pre: "gpt-2", tokens: ALPHABET, ...keys }, metadata));

it("gives the same prompt and end tokens from both formats", () => {
  const [folder, gguf] = ["", "model.gguf"].map((file) => {
    const checkpoint = openCheckpoint(fixture("models", "llama", file));
    const format = createChatFormat(checkpoint, loadTokenizer(checkpoint));
    return { ends: format.endTokens, prompt: format.prompt([{ role: "user", content: "Hello" }]) };
  });
  expect(gguf).toEqual(folder);
  expect(folder.ends).toEqual([379, 377]);
});

it("gathers end tokens from every place", () => {
  const files = {
    "config.json": { eos_token_id: [7, 9] },
    "generation_config.json": { eos_token_id: 11 },
    "tokenizer_config.json": { eos_token: { content: "</s>" } },
  };
  expect(new Set(inFolder(files, { eos_token_id: 13 }).endTokens)).toEqual(new Set([7, 9, 11, 13, 257]));
  expect(inGguf({ eos_token_id: 1, eot_token_id: 2, eom_token_id: 3 }).endTokens).toEqual([1, 2, 3]);
});

it("does not print an end token that is an ordinary one", () => {
  const { format } = chatWith({ files: { "generation_config.json": { eos_token_id: 97 } } });
  expect(format.reply(format.raw("q")).push(97)).toEqual([]);
});

it("follows the model's rule for BOS", () => {
  const post_processor = {
    type: "TemplateProcessing",
    single: [{ SpecialToken: { id: "<s>" } }, { Sequence: { id: "A" } }],
    special_tokens: { "<s>": { ids: [256] } },
  };
  expect(inFolder({ "tokenizer_config.json": { bos_token: "<s>" } }).startToken).toBeUndefined();
  expect(inFolder({ "tokenizer.json": { ...json, post_processor } }).startToken).toBe(256);
  expect(inGguf({ bos_token_id: 1 }).startToken).toBeUndefined();
  expect(inGguf({ bos_token_id: 1, pre: "llama-bpe" }).startToken).toBe(1);
  expect(inGguf({ bos_token_id: 1, pre: "llama-bpe", add_bos_token: false }).startToken).toBeUndefined();
});

it("begins raw text and chats with one BOS", () => {
  const files = { "tokenizer_config.json": { bos_token: "<s>", add_bos_token: true } };
  const { format } = chatWith({ control: ["<s>"], template: "{{ bos_token }}{{ messages[0].content }}", files });
  for (const prompt of [format.raw("a"), format.raw("<s>a"), format.prompt([{ role: "user", content: "a" }])]) {
    expect(prompt.tokens).toEqual([256, 97]);
  }
});

it("finds the template wherever it is kept", () => {
  const named = ["tool_use", "default"].map((name) => ({ name, template: name }));
  expect(inFolder({ "tokenizer_config.json": { chat_template: named } }).template).toBe("default");
  expect(inFolder({ "chat_template.json": { chat_template: "a" } }).template).toBe("a");
  expect(inFolder({ "chat_template.jinja": "b", "tokenizer_config.json": { chat_template: "a" } }).template).toBe("b");
  expect(inGguf({}, { "tokenizer.chat_template": "\uFEFFa\r\nb" }).template).toBe("a\nb");
});

it("reads the model's sampling defaults, and leaves out what makes no sense", () => {
  const generation = { temperature: 0.6, top_k: 20, top_p: 7, min_p: null, repetition_penalty: 1.05 };
  const sampling = (config) => inFolder({ "generation_config.json": config }).sampling;
  expect(sampling(generation)).toEqual({ temperature: 0.6, topK: 20, repetitionPenalty: 1.05 });
  expect(sampling({ do_sample: false, temperature: 0.6 })).toEqual({ temperature: 0 });
  const metadata = { "general.sampling.temp": Math.fround(0.6), "general.sampling.top_p": Math.fround(0.95) };
  expect(inGguf({}, metadata).sampling).toEqual({ temperature: 0.6, topP: 0.95 });
});
