// Requests at each documented limit, and ten times beyond it.
import { user } from "../library/support.js";
import { HI } from "../server/support.js";

export const MIB = 2 ** 20;
const BODY_BYTES = 8 * MIB - 4096;

/** One character beyond Latin-1 makes V8 take two bytes for each of the others. */
export const wide = (piece, bytes = BODY_BYTES) => `語${piece.repeat(bytes / Buffer.byteLength(piece))}`;
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const tool = (fields) => ({ type: "function", function: { name: "f", ...fields } });
const properties = (count) => ({
  type: "object",
  properties: Object.fromEntries(times(count, (i) => [`p${i}`, { type: "string" }])),
});
const past = (fields) => [...HI, { role: "assistant", content: "", ...fields }, ...HI];

// These two are functions so that their millions of values are not kept: collecting around them would pause a test.
export const largeSchemas = () => ({
  "a pattern of letters": { type: "string", pattern: "^[\\p{L}\\p{N} ]{1,500}$" },
  "an enum of 90,000": { enum: times(90_000, (i) => `word${i}`) },
  "an enum of 290,000": { enum: times(290_000, (i) => `word${i}`) },
  "a oneOf of 2,000": { oneOf: times(2000, (i) => ({ const: `word${i}` })) },
  "a oneOf of 40,000": { oneOf: times(40_000, (i) => ({ const: `word${i}` })) },
  "1,000 optional properties": properties(1000),
  "4,096 optional properties": properties(4096),
  "140,000 optional properties": properties(140_000),
  "a pattern of 2^20 states": { type: "string", pattern: "^[ab]*a[ab]{20}$" },
  "a constant of 8 MiB": { const: wide("word ") },
});

const format = (schema, strict) => ({ response_format: { type: "json_schema", json_schema: { schema, strict } } });

const largeChats = () => ({
  "a prompt of 8 MiB": { messages: [user(wide("word "))] },
  "a prompt of 80 MiB": { messages: [user(wide("word ", 80 * MIB))] },
  "8 MiB of spaces": { messages: [user(wide(" "))] },
  "1 MiB of spaces": { messages: [user(wide(" ", MIB - 4096))] },
  "one word of 260,000 characters": { messages: [user("語".repeat(260_000))] },
  "8 MiB that is ignored": { ignored: wide("word ") },
  "300,000 values": { ignored: times(145_000, () => ({})) },
  "300,000 keys": { ignored: Object.fromEntries(times(290_000, (i) => [`k${i}`, 0])) },
  "3,000,000 values": { ignored: Array(3_000_000).fill(0) },
  "8,192 messages": { messages: Array(8192).fill(user("")) },
  "8,192 messages of 1 KB": { messages: Array(8192).fill(user(wide("word ", 950))) },
  "81,920 messages": { messages: Array(81_920).fill(user("")) },
  "8 MiB of old reasoning": { messages: past({ reasoning_content: wide("word ") }) },
  "8 MiB of control tokens in old reasoning": { messages: past({ reasoning_content: wide("<think>") }) },
  "a call's id of 8 MiB": { messages: [...HI, { role: "tool", content: "", tool_call_id: wide("word ") }] },
  "a call's arguments of 2,700,000 values": {
    messages: past({ tool_calls: [{ function: { name: "f", arguments: `{"a":[${"{},".repeat(2_700_000)}{}]}` } }] }),
  },
  "a tool's description of 8 MiB": { tools: [tool({ description: wide("word ") })] },
  "a tool of 140,000 properties": { tools: [tool({ parameters: properties(140_000) })] },
  "50,000 tools": { tools: times(50_000, (i) => tool({ name: `f${i}` })) },
  "64 long stop strings": { stop: times(64, (i) => `${i}`.padEnd(1024, "語")) },
  "640 long stop strings": { stop: times(640, (i) => `${i}`.padEnd(10_240, "a")) },
  "290,000 biases": { logit_bias: Object.fromEntries(times(290_000, (i) => [i, 1])) },
  "290,000 allowed tokens": { allowed_token_ids: Array(290_000).fill(1) },
  "a text file of 6 MiB": {
    messages: [user([{ type: "file", file: { file_data: Buffer.from(wide("word ", 5.9 * MIB)).toString("base64") } }])],
  },
  "320 answers": { n: 320 },
  "32 answers of 1,000 tokens with logprobs": { n: 32, max_tokens: 1000, top_logprobs: 20 },
  "32 answers of 10,000 tokens with logprobs": { n: 32, max_tokens: 10_000, top_logprobs: 20 },
  ...Object.fromEntries(Object.entries(largeSchemas()).map(([name, schema]) => [name, format(schema, true)])),
  "140,000 properties that are not strict": format(properties(140_000), false),
});

/** Each is a name, a path and a body. */
export const LARGE_REQUESTS = [
  ...Object.entries(largeChats()).map(([name, body]) => [
    name,
    "/v1/chat/completions",
    { messages: HI, max_tokens: 2, ...body },
  ]),
  ["290,000 token ids", "/v1/completions", { prompt: Array(290_000).fill(1) }],
  ["32 prompts of 256 KB", "/v1/completions", { prompt: Array(32).fill(wide("1 ", 250_000)), echo: true }],
  [
    "8 MiB to repeat",
    "/v1/responses",
    { input: "Hi", max_output_tokens: 2, stream: true, metadata: { a: wide("word ") } },
  ],
  ["1 MiB to tokenize", "/tokenize", { content: wide("1~", MIB - 4096) }],
  ["one word of 1 MiB to tokenize", "/tokenize", { content: wide("a", MIB - 4096) }],
  ["290,000 tokens to detokenize", "/detokenize", { tokens: Array(290_000).fill(1) }],
  [
    "8,000 items to truncate",
    "/v1/responses",
    { input: Array(8000).fill(user(wide("word ", 900))), truncation: "auto", max_output_tokens: 2 },
  ],
  ["8 MiB to count", "/v1/messages/count_tokens", { messages: [user(wide("word "))] }],
].map(([name, path, body]) => [name, path, Buffer.from(JSON.stringify(body))]);
