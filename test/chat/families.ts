import { Constraint } from "../../src/engine/sampling/constraint.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { CHATML_TOKENS, chatWith, GEMMA_TOKENS, K3_TOKENS, THINK_TOKENS, user } from "./formats.js";

/** A small template that writes calls as a family does. In `call`, `f` is the function and `c` the whole call. */
const template = (call, { tools = "{{ tools | tojson if tools }}", section = ["", ""], start = "<|im_start|>" } = {}) =>
  `${tools}{% for m in messages %}${start.replace("|>", "|>{{ m.role }}")}{{ m.tool_call_id }}:{{ m.content }}` +
  `{% if m.tool_calls %}${section[0]}{% for c in m.tool_calls %}{% set f = c.function %}{{ ${call} }}{% endfor %}` +
  `${section[1]}{% endif %}<|im_end|>{% endfor %}{{ '<|im_start|>assistant:' if add_generation_prompt }}`;

const eachArgument = (before, argument, after) =>
  `${before} }}{% for k, v in f.arguments | items %}{% set t = v if v is string else v | tojson %}{{ ${argument} }}{% endfor %}{{ ${after}`;

const CALL_TAGS = ["<tool_call>", "</tool_call>", ...THINK_TOKENS];
const GLM_TAGS = [...CALL_TAGS, "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"];
const DEEPSEEK_TOKENS = ["calls▁begin", "call▁begin", "sep", "call▁end", "calls▁end"].map(
  (name) => `<｜tool▁${name}｜>`,
);
const KIMI_TOKENS = ["calls_section_begin", "call_begin", "call_argument_begin", "call_end", "calls_section_end"].map(
  (name) => `<|tool_${name}|>`,
);
const JSON_ARGUMENTS = '{"city": "Zürich", "days": 3}';
const NAMED = `{"name": "weather", "arguments": ${JSON_ARGUMENTS}}`;
const DSML_CALL =
  '<｜DSML｜invoke name="weather">\n<｜DSML｜parameter name="city" string="true">Zürich</｜DSML｜parameter>\n' +
  '<｜DSML｜parameter name="days" string="false">3</｜DSML｜parameter>\n</｜DSML｜invoke>\n';
const hermes = { call: `<tool_call>\n${NAMED}\n</tool_call>`, section: ["", "\n", ""] };
const deepseek = (call, separator) => ({
  control: DEEPSEEK_TOKENS,
  template: template(`'<｜tool▁call▁begin｜>' + ${call} + '<｜tool▁call▁end｜>'`, { tools: "" }),
  section: ["<｜tool▁calls▁begin｜>", separator, "<｜tool▁calls▁end｜>"],
});
const glm = (gap) => ({
  plain: GLM_TAGS,
  template: template(
    eachArgument(
      `'<tool_call>' + f.name + '${gap}'`,
      `'<arg_key>' + k + '</arg_key>${gap}<arg_value>' + t + '</arg_value>${gap}'`,
      "'</tool_call>'",
    ),
  ),
  call: "<tool_call>weather_<arg_key>city</arg_key>_<arg_value>Zürich</arg_value>_<arg_key>days</arg_key>_<arg_value>3</arg_value>_</tool_call>".replace(
    /_(?=<)/g,
    gap,
  ),
  section: ["", gap, ""],
});

/** `call` is how the family calls weather(city: "Zürich", days: 3). A family without a separator makes one call. */
const DESCRIPTIONS = {
  "Qwen3 (JSON)": {
    ...hermes,
    plain: CALL_TAGS,
    template: template("'<tool_call>\n' + f | tojson + '\n</tool_call>'"),
  },
  "a model that knows no tools": {
    ...hermes,
    template: "{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}",
  },
  "Qwen3.5 (XML)": {
    plain: CALL_TAGS,
    template: template(
      eachArgument(
        "'<tool_call>\n<function=' + f.name + '>\n'",
        "'<parameter=' + k + '>\n' + t + '\n</parameter>\n'",
        "'</function>\n</tool_call>'",
      ),
    ),
    call: "<tool_call>\n<function=weather>\n<parameter=city>\nZürich\n</parameter>\n<parameter=days>\n3\n</parameter>\n</function>\n</tool_call>",
    section: ["", "\n", ""],
  },
  "GLM-4.5": glm("\n"),
  "GLM-5": glm(""),
  Kimi: {
    control: [...KIMI_TOKENS, "<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>"],
    call: `<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>${JSON_ARGUMENTS}<|tool_call_end|>`,
    section: ["<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"],
  },
  "Kimi K3": {
    control: K3_TOKENS,
    call:
      '<|open|>call tool="weather" index="1"<|sep|><|open|>argument key="city" type="string"<|sep|>Zürich<|close|>argument<|sep|>' +
      '<|open|>argument key="days" type="number"<|sep|>3<|close|>argument<|sep|><|close|>call<|sep|>',
    section: ["<|close|>response<|sep|><|open|>tools<|sep|>", "", "<|close|>tools<|sep|><|close|>message<|sep|>"],
    answer: ["", "<|close|>response<|sep|><|close|>message<|sep|>"],
  },
  "DeepSeek V3": {
    ...deepseek("'function<｜tool▁sep｜>' + f.name + '\n```json\n' + f.arguments + '\n```'", "\n"),
    call: `<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n\`\`\`json\n${JSON_ARGUMENTS}\n\`\`\`<｜tool▁call▁end｜>`,
  },
  "DeepSeek V3.1": {
    ...deepseek("f.name + '<｜tool▁sep｜>' + f.arguments | tojson", ""),
    call: `<｜tool▁call▁begin｜>weather<｜tool▁sep｜>${JSON_ARGUMENTS}<｜tool▁call▁end｜>`,
  },
  "DeepSeek V3.2": {
    control: ["｜DSML｜"],
    template: template(eachArgument("f.name", "k + t", "''"), { section: ["<｜DSML｜function_calls>", ""] }),
    call: DSML_CALL,
    section: ["<｜DSML｜function_calls>\n", "", "</｜DSML｜function_calls>"],
  },
  "gpt-oss": {
    control: ["<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|call|>"],
    template: template(
      "'<|start|>assistant to=functions.' + f.name + '<|message|>' + f.arguments | tojson if loop.first",
    ),
    call: `<|channel|>commentary to=functions.weather <|constrain|>json<|message|>${JSON_ARGUMENTS}<|call|>`,
    answer: ["<|channel|>final<|message|>", ""],
  },
  "Granite 3.1": {
    control: ["<|start_of_role|>", "<|tool_call|>"],
    template:
      "{# <|tool_call|> #}{{ tools | tojson if tools }}{% for m in messages %}<|start_of_role|>{{ m.role }}:{{ m.content }}{% endfor %}",
    call: NAMED,
    section: ["<|tool_call|>[", ", ", "]"],
  },
  "Seed-OSS": {
    plain: ["<seed:tool_call>", "</seed:tool_call>"],
    template: template(
      eachArgument("'<seed:tool_call>\n<function=' + f.name + '>\n'", "'<parameter=' + k + '>' + t", "''"),
    ),
    call: "<seed:tool_call>\n<function=weather>\n<parameter=city>Zürich</parameter>\n<parameter=days>3</parameter>\n</function>\n</seed:tool_call>",
    section: ["", "\n", ""],
  },
  "functionary 3.1": {
    template: template("'<function=' + f.name + '>' + f.arguments | tojson + '</function>'"),
    call: `<function=weather>${JSON_ARGUMENTS}</function>`,
    section: ["", "", ""],
  },
  "Command R+": {
    template: template("f | tojson", { section: ["Action:\n```json", "```"] }),
    call: NAMED.replace("name", "tool_name").replace("arguments", "parameters"),
    section: ["Action:\n```json\n[\n", ",\n", "\n]```"],
  },
  "DeepSeek V4": {
    control: ["｜DSML｜", "<｜User｜>", "<｜Assistant｜>"],
    plain: THINK_TOKENS,
    call: DSML_CALL,
    section: ["<｜DSML｜tool_calls>\n", "", "</｜DSML｜tool_calls>"],
  },
  "Gemma 4": {
    ...GEMMA_TOKENS,
    call: '<|tool_call>call:weather{city:<|"|>Zürich<|"|>,days:3}<tool_call|>',
    section: ["", "", ""],
  },
  "MiniMax M2": {
    plain: ["<minimax:tool_call>", "</minimax:tool_call>"],
    template: template(eachArgument(`'<invoke name="' + f.name`, "k + t", "''"), {
      section: ["<minimax:tool_call>", ""],
    }),
    call: '<invoke name="weather">\n<parameter name="city">Zürich</parameter>\n<parameter name="days">3</parameter>\n</invoke>\n',
    section: ["<minimax:tool_call>\n", "", "</minimax:tool_call>"],
  },
  "Mixtral 8x22B": {
    control: ["[TOOL_CALLS]"],
    template: template("f | tojson if c.id | length == 9 else raise_exception('id')", {
      section: ["[TOOL_CALLS] [", "]"],
    }),
    call: NAMED,
    section: ["[TOOL_CALLS] [", ", ", "]"],
  },
  "Llama 3": {
    control: ["<|end_header_id|>"],
    template: template(
      `'<|end_header_id|>{"name": "' + f.name + '", "parameters": ' + f.arguments | tojson + '}' if loop.first`,
    ),
    call: NAMED.replace("arguments", "parameters"),
  },
};

export const FAMILY_NAMES = Object.keys(DESCRIPTIONS);

export const toolOf = (name, properties, more = {}) => ({
  type: "function",
  function: { name, parameters: { type: "object", properties, required: Object.keys(properties) }, ...more },
});
export const WEATHER = toolOf("weather", { city: { type: "string" }, days: { type: "integer" } });

export function family(name) {
  const { template, control = [], plain, call, section, answer = ["", ""] } = DESCRIPTIONS[name];
  const chat = chatWith({ template, control: [...CHATML_TOKENS, ...control], plain });
  const [open, separator, close] = section ?? ["", "", ""];
  return {
    ...chat,
    call,
    makesSeveral: section !== undefined,
    calling: (count) => open + Array(count).fill(call).join(separator) + close,
    answering: (text) => answer.join(text),
  };
}

const promptOf = ({ format }, options) => format.prompt([user("q")], { thinking: false, ...options });

/** Reads tokens, or a text and then an end token. */
export function readReply(chat, output, options = {}) {
  const reader = chat.format.reply(promptOf(chat, options), options);
  const tokens = Array.isArray(output) ? output : chat.tokenizer.encode(`${output}<|im_end|>`);
  const parts = [...tokens.flatMap((token) => reader.push(token)), ...reader.finish()];
  return { ...summarize(parts), finishReason: reader.finishReason };
}

export function summarize(parts) {
  const joined = (type) => parts.flatMap((part) => (part.type === type ? part.text : [])).join("");
  const calls = parts.flatMap((part) => (part.type === "toolCall" ? [[part.name, JSON.parse(part.arguments)]] : []));
  return { thinking: joined("thinking"), text: joined("text"), calls };
}

/** Gives a function that says whether the grammar allows a whole reply, and one that draws replies from it. */
export function grammarOf(chat, options) {
  const { format, tokenizer } = chat;
  const grammar = format.grammar(promptOf(chat, options), options);
  const follow = (choose) => {
    const constraint = new Constraint(grammar, format.endTokens);
    const logits = new Float32Array(tokenizer.size);
    const tokens = [];
    while (!format.endTokens.includes(tokens.at(-1))) {
      constraint.mask(logits.fill(0));
      const token = choose(logits, tokens.length);
      if (logits[token] !== 0) return undefined;
      constraint.accept(token);
      tokens.push(token);
    }
    return tokens;
  };
  // What closes something is favoured, so that most draws end.
  const weightOf = (token) => (token > 255 ? 60 : '"]}'.includes(String.fromCharCode(token)) ? 25 : 1);
  const weights = Array.from({ length: tokenizer.size }, (_, token) => weightOf(token));
  return {
    allows(text) {
      const tokens = tokenizer.encode(`${text}<|im_end|>`);
      return follow((_, position) => tokens[position]) !== undefined;
    },
    /** Undefined if it does not end in time. */
    draw(seed, most = 400) {
      const random = seededRandom(seed);
      return follow((logits, position) => {
        let [chosen, total] = [-1, 0];
        for (let token = 0; token < logits.length && position < most; token++) {
          if (logits[token] !== 0) continue;
          total += weights[token];
          if (random() * total < weights[token]) chosen = token;
        }
        return chosen;
      });
    },
  };
}
