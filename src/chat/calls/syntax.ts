import { spacedJson } from "../json-text.js";
import type { ToolCall } from "../message.js";
import { typeOf } from "../schema/keywords.js";

/** An argument that is not JSON: `before`, its name, `after`, its value, `end`. Strings are bare. */
export interface ArgumentTags {
  before: string;
  /** Some formats name the value's type here. */
  after(type: string): string;
  end: string;
}

/** How one family writes tool calls. The prompt, the parser and the grammar all follow from it. */
export interface CallSyntax {
  /** Around and between the calls of a reply. */
  section: readonly [open: string, separator: string, close: string];
  /** A call is `before`, the name, `after`, the arguments, `end`. `#` stands for its number. */
  call: readonly [before: string, after: string, end: string];
  /** Without them, the arguments are a JSON object. */
  argumentTags?: ArgumentTags;
  /** Where the arguments are like JSON, but keys are bare and strings stand unescaped between two of this tag. */
  quote?: string;
  /** What a reader looks for. `follows` is the first character after it, white space aside. */
  starts: readonly string[];
  follows: RegExp;
  /** A pattern for a call up to its arguments, whose group is the name. Without a group, JSON holds the name too. */
  head(tag: (text: string) => string): string;
  /** The tags after the arguments, in order. */
  closers: readonly string[];
  /** Tags between calls, other than control tokens. */
  wrappers?: readonly string[];
  /** It makes one call a turn. */
  isSingle?: boolean;
  /** No tag tells a call from JSON that is only an answer. */
  isBare?: boolean;
  /** The role of results, for a template that takes any role and knows none. */
  resultRole?: string;
  /** The id by which the model knows the conversation's nth call. */
  callId?(name: string, index: number): string;
}

const NAME = String.raw`([\p{L}\p{N}_.:/-]+)`;
const NAME_START = /[\p{L}\p{N}_]/u;
const NAMED_JSON = ['{"name": "', '", "arguments": ', "}"] as const;

/** Qwen 2.5 and 3. Models that know no tools are taught this one. */
export const HERMES: CallSyntax = {
  section: ["", "\n", ""],
  call: [`<tool_call>\n${NAMED_JSON[0]}`, NAMED_JSON[1], "}\n</tool_call>"],
  starts: ["<tool_call>"],
  follows: /[[{]/,
  head: (tag) => tag("<tool_call>"),
  closers: ["</tool_call>"],
};

const QWEN_XML: CallSyntax = {
  section: ["", "\n", ""],
  call: ["<tool_call>\n<function=", ">\n", "</function>\n</tool_call>"],
  argumentTags: { before: "<parameter=", after: () => ">\n", end: "\n</parameter>\n" },
  // Qwen3-Coder often leaves the outer tag out.
  starts: ["<tool_call>", "<function="],
  follows: /[<\p{L}\p{N}_]/u,
  head: (tag) => `(?:${tag("<tool_call>")}\\s*)?${tag("<function=")}${NAME}>`,
  closers: ["</function>", "</tool_call>"],
};

const SEED_OSS: CallSyntax = {
  ...QWEN_XML,
  call: ["<seed:tool_call>\n<function=", ">\n", "</function>\n</seed:tool_call>"],
  argumentTags: { before: "<parameter=", after: () => ">", end: "</parameter>\n" },
  starts: ["<seed:tool_call>"],
  head: (tag) => `${tag("<seed:tool_call>\n<function=")}${NAME}>`,
  closers: ["</function>", "</seed:tool_call>"],
};

/** Families that open a call with `<tool_call>` mix up what comes after it. These are read beside a model's own form. */
export const slipsOf = (syntax: CallSyntax): CallSyntax[] =>
  syntax.starts[0] === HERMES.starts[0]
    ? [HERMES, { ...QWEN_XML, follows: /</ }].filter(({ head }) => head !== syntax.head)
    : [];

/** GLM 4.5 and 4.6 break the line after each tag, and later ones do not. */
const glm = (gap: string): CallSyntax => ({
  section: ["", gap, ""],
  call: ["<tool_call>", gap, "</tool_call>"],
  argumentTags: { before: "<arg_key>", after: () => `</arg_key>${gap}<arg_value>`, end: `</arg_value>${gap}` },
  starts: ["<tool_call>"],
  follows: NAME_START,
  head: (tag) => `${tag("<tool_call>")}\\s*${NAME}`,
  closers: ["</tool_call>"],
});

const KIMI: CallSyntax = {
  section: ["<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"],
  call: ["<|tool_call_begin|>functions.", ":#<|tool_call_argument_begin|>", "<|tool_call_end|>"],
  starts: ["<|tool_call_begin|>"],
  follows: NAME_START,
  head: (tag) =>
    `${tag("<|tool_call_begin|>")}\\s*(?:functions\\.)?(\\S+?)(?::\\d+)?\\s*${tag("<|tool_call_argument_begin|>")}`,
  closers: ["<|tool_call_end|>"],
  callId: (name, index) => `functions.${name}:${index}`,
};

export const KIMI_K3: CallSyntax = {
  section: ["<|open|>tools<|sep|>", "", "<|close|>tools<|sep|>"],
  call: ['<|open|>call tool="', '" index="#"<|sep|>', "<|close|>call<|sep|>"],
  argumentTags: {
    before: '<|open|>argument key="',
    after: (type) => `" type="${type}"<|sep|>`,
    end: "<|close|>argument<|sep|>",
  },
  starts: ["<|open|>call"],
  follows: /t/,
  head: (tag) => `${tag('<|open|>call tool="')}${NAME}"[^<]*?${tag("<|sep|>")}`,
  closers: ["<|close|>call<|sep|>"],
};

const [CALLS_BEGIN, CALL_BEGIN, SEPARATOR, CALL_END, CALLS_END] = ["calls▁begin", "call▁begin", "sep"]
  .concat("call▁end", "calls▁end")
  .map((name) => `<｜tool▁${name}｜>`);

const DEEPSEEK_V31: CallSyntax = {
  section: [CALLS_BEGIN, "", CALLS_END],
  call: [CALL_BEGIN, SEPARATOR, CALL_END],
  starts: [CALL_BEGIN],
  follows: NAME_START,
  head: (tag) => `${tag(CALL_BEGIN)}\\s*${NAME}\\s*${tag(SEPARATOR)}`,
  closers: [CALL_END],
};

const DEEPSEEK_V3: CallSyntax = {
  ...DEEPSEEK_V31,
  section: [CALLS_BEGIN, "\n", CALLS_END],
  call: [`${CALL_BEGIN}function${SEPARATOR}`, "\n```json\n", `\n\`\`\`${CALL_END}`],
  head: (tag) => `${tag(CALL_BEGIN)}\\s*function\\s*${tag(SEPARATOR)}\\s*${NAME}(?:\\s*\`\`\`(?:json)?)?`,
  closers: ["```", CALL_END],
};

/** DeepSeek from V3.2 on. Its versions differ in the name of the section, and in a space before each name. */
function dsml(space: string, section: string): CallSyntax {
  const [open, close] = ["<", "</"].map((bracket) => `${bracket}｜DSML｜${space}`);
  const wrappers = [`${open}${section}>`, `${close}${section}>`];
  return {
    section: [`${wrappers[0]}\n`, "", wrappers[1]],
    call: [`${open}invoke name="`, '">\n', `${close}invoke>\n`],
    argumentTags: {
      before: `${open}parameter name="`,
      after: (type) => `" string="${type === "string"}">`,
      end: `${close}parameter>\n`,
    },
    starts: [`${open}invoke`],
    follows: /n/,
    head: (tag) => `${tag(`${open}invoke name="`)}${NAME}"\\s*>`,
    closers: [`${close}invoke>`],
    wrappers,
  };
}

/** gpt-oss. The recipient may stand before the channel or after it. */
export const HARMONY: CallSyntax = {
  section: ["", "", ""],
  call: ["<|channel|>commentary to=functions.", " <|constrain|>json<|message|>", "<|call|>"],
  starts: ["<|start|>"],
  follows: /[\s\S]/,
  head: (tag) => `${tag("<|start|>")}[^]*?to=(?:functions\\.)?${NAME}[^]*?${tag("<|message|>")}`,
  closers: ["<|call|>", "<|end|>"],
  isSingle: true,
};

const GRANITE: CallSyntax = {
  section: ["<|tool_call|>[", ", ", "]"],
  call: NAMED_JSON,
  // Granite 3.1 often spells a tag out in place of its token.
  starts: ["<|tool_call|>", "<tool_call>"],
  follows: /[[{]/,
  head: (tag) => `(?:${tag("<|tool_call|>")}|${tag("<tool_call>")})`,
  closers: [],
  resultRole: "tool_response",
};

const LLAMA: CallSyntax = {
  section: ["", "", ""],
  call: [NAMED_JSON[0], '", "parameters": ', NAMED_JSON[2]],
  starts: ['{"name"', '{"type": "function"'],
  follows: /[:,]/,
  head: () => "",
  closers: [],
  isSingle: true,
  isBare: true,
};

/** functionary 3.1 */
const FUNCTIONARY: CallSyntax = {
  section: ["", "", ""],
  call: ["<function=", ">", "</function>"],
  starts: ["<function="],
  follows: NAME_START,
  head: (tag) => `${tag("<function=")}${NAME}>`,
  closers: ["</function>"],
};

const COMMAND_R: CallSyntax = {
  section: ["Action:\n```json\n[\n", ",\n", "\n]```"],
  call: ['{"tool_name": "', '", "parameters": ', "}"],
  starts: ["Action:"],
  follows: /`/,
  head: () => "Action:\\s*```(?:json)?",
  closers: ["```"],
};

const GEMMA: CallSyntax = {
  section: ["", "", ""],
  call: ["<|tool_call>call:", "", "<tool_call|>"],
  quote: '<|"|>',
  starts: ["<|tool_call>"],
  follows: /c/,
  head: (tag) => `${tag("<|tool_call>")}\\s*call:${NAME}`,
  closers: ["<tool_call|>"],
};

const MINIMAX: CallSyntax = {
  section: ["<minimax:tool_call>\n", "", "</minimax:tool_call>"],
  call: ['<invoke name="', '">\n', "</invoke>\n"],
  argumentTags: { before: '<parameter name="', after: () => '">', end: "</parameter>\n" },
  starts: ["<invoke"],
  follows: /n/,
  head: (tag) => `${tag('<invoke name="')}${NAME}"\\s*>`,
  closers: ["</invoke>"],
  wrappers: ["<minimax:tool_call>", "</minimax:tool_call>"],
};

/** Mixtral 8x22B has a space before the list, and later models do not. Their templates want ids of nine characters. */
const mistral = (gap: string): CallSyntax => ({
  section: [`[TOOL_CALLS]${gap}[`, ", ", "]"],
  call: NAMED_JSON,
  starts: ["[TOOL_CALLS]"],
  follows: /[[{]/,
  head: (tag) => tag("[TOOL_CALLS]"),
  closers: [],
  callId: (_, index) => `call${String(index).padStart(5, "0")}`,
});

const SIGNATURES: [RegExp, CallSyntax][] = [
  [/ to=functions\./, HARMONY],
  [/<\|tool_call_argument_begin\|>/, KIMI],
  [/<\|open\|>call /, KIMI_K3],
  [/function<｜tool▁sep｜>/, DEEPSEEK_V3],
  [/<｜tool▁sep｜>/, DEEPSEEK_V31],
  [/<\/arg_key>\n/, glm("\n")],
  [/<\/arg_key>/, glm("")],
  [/<tool_call>\s*<function=/, QWEN_XML],
  [/<tool_call>\s*\{/, HERMES],
  [/<\|end_header_id\|>\s*\{"name": .*"parameters"/, LLAMA],
  [/<seed:tool_call>\s*<function=/, SEED_OSS],
  [/<function=\w+>\{/, FUNCTIONARY],
  [/Action:\s*```json/, COMMAND_R],
  [/<\|tool_call>call:/, GEMMA],
  [/<minimax:tool_call>\s*<invoke /, MINIMAX],
  [/\[TOOL_CALLS\] \[\{/, mistral(" ")],
  [/\[TOOL_CALLS\]\[\{/, mistral("")],
];

/** The syntax of a template, from its source and from how it renders a sample call. */
export function recogniseSyntax(source: string, sample: string): CallSyntax | undefined {
  const [, space, section] = /<｜DSML｜( ?)(\w*calls)>/.exec(sample) ?? [];
  if (section) return dsml(space, section);
  const known = SIGNATURES.find(([signature]) => signature.test(sample))?.[1];
  return known ?? (source.includes("<|tool_call|>") && source.includes("<|start_of_role|>") ? GRANITE : undefined);
}

const FIXED_SYNTAXES = [...SIGNATURES.map(([, syntax]) => syntax), GRANITE];

/** A syntax holds functions, so it goes to another thread as its index, or as the tag that it was made from. */
export const idOfSyntax = (syntax: CallSyntax): number | string =>
  FIXED_SYNTAXES.includes(syntax) ? FIXED_SYNTAXES.indexOf(syntax) : syntax.section[0];

export const syntaxWithId = (id: number | string): CallSyntax =>
  typeof id === "number" ? FIXED_SYNTAXES[id] : (recogniseSyntax("", id) as CallSyntax);

/** The type of a value, as argument tags name it. */
export const tagTypeOf = (value: unknown): string => typeOf(value).replace("integer", "number");

/** A value as it stands between argument tags. */
export const tagValueOf = (value: unknown): string => (typeof value === "string" ? value : spacedJson(value));

export function writeCalls(syntax: CallSyntax, calls: readonly Omit<ToolCall, "id">[]): string {
  const { section, call, argumentTags: tags } = syntax;
  const written = calls.map(({ name, arguments: values }, index) => {
    const tagged = ([key, value]: [string, unknown]): string =>
      `${tags?.before}${key}${tags?.after(tagTypeOf(value))}${tagValueOf(value)}${tags?.end}`;
    const body =
      typeof values === "string" ? values : tags ? Object.entries(values).map(tagged).join("") : spacedJson(values);
    return call[0] + name + call[1].replace("#", String(index)) + body + call[2];
  });
  return section[0] + written.join(section[1]) + section[2];
}
