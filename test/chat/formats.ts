import { createChatFormat } from "../../src/chat/format.js";
import { loadTokenizer } from "../../src/formats/tokenizer/vocabulary.js";
import { byteTokenizerJson, decode, folderWith } from "../text/vocabularies.js";

export const CHATML_TOKENS = ["<|im_start|>", "<|im_end|>"];
export const THINK_TOKENS = ["<think>", "</think>"];
export const K3_TOKENS = ["<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>"];
/** As llama.cpp's converter marks them. */
export const GEMMA_TOKENS = {
  control: ["<|turn>", "<turn|>", "<|tool>", "<tool|>", "<|think|>"],
  plain: ["<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", '<|"|>'],
};

/** A chat format over a vocabulary of bytes. */
export function chatWith({ template = undefined, control = CHATML_TOKENS, plain = [], merges = [], files = {} } = {}) {
  const checkpoint = folderWith({
    "tokenizer.json": byteTokenizerJson({ control, plain, merges }),
    ...(template && { "chat_template.jinja": template }),
    ...files,
  });
  const tokenizer = loadTokenizer(checkpoint);
  const format = createChatFormat(checkpoint, tokenizer);
  const render = (messages, options = {}) => decode(tokenizer, format.prompt(messages, options).tokens);
  return { tokenizer, format, render };
}

const message =
  (role) =>
  (content, more = {}) => ({ role, content, ...more });
export const [system, developer, user, assistant, tool] = ["system", "developer", "user", "assistant", "tool"].map(
  message,
);
