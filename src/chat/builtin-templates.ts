import type { Tokenizer } from "../text/tokenizer.js";
import { DEEPSEEK_V4, DEEPSEEK_V32 } from "./deepseek-templates.js";

const CHATML = `
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\\n' + message.content }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\\n' + call.function | tojson + '\\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}`;

/** Kimi-Linear's turns, with tool calls and results as Kimi K2 writes them. */
const KIMI = `
{%- if tools %}{{ '<|im_system|>tool_declare<|im_middle|>' + tools | tojson(separators=(',', ':')) + '<|im_end|>' }}{% endif %}
{%- for message in messages %}
  {{- '<|im_' + ('system' if message.role == 'tool' else message.role) + '|>' }}
  {{- (message.name or message.role) + '<|im_middle|>' }}
  {%- if message.role == 'tool' %}{{ '## Return of ' + (message.tool_call_id or '') + '\\n' }}{% endif %}
  {{- message.content }}
  {%- if message.tool_calls %}
    {{- '<|tool_calls_section_begin|>' }}
    {%- for call in message.tool_calls %}
      {{- '<|tool_call_begin|>' + call.id + '<|tool_call_argument_begin|>' }}
      {{- call.function.arguments if call.function.arguments is string else call.function.arguments | tojson }}
      {{- '<|tool_call_end|>' }}
    {%- endfor %}
    {{- '<|tool_calls_section_end|>' }}
  {%- endif %}
  {{- '<|im_end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|im_assistant|>assistant<|im_middle|>{% endif %}`;

/** Gemma 4's turns. A model's turn stays open across its calls and their results. */
const GEMMA = `
{%- set quote = '<|"|>' %}
{%- macro write(value, isSchema=false, key='') %}
  {%- if value is string %}{{ quote + (value | upper if isSchema and key == 'type' else value) + quote }}
  {%- elif value is mapping %}
    {{- '{' }}
    {%- for name, member in value | dictsort %}{{ ',' if not loop.first }}{{ name }}:{{ write(member, isSchema, name) }}{% endfor %}
    {{- '}' }}
  {%- elif value is iterable %}[{% for item in value %}{{ ',' if not loop.first }}{{ write(item, isSchema, key) }}{% endfor %}]
  {%- else %}{{ value | tojson }}
  {%- endif %}
{%- endmacro %}
{%- set hasSystem = messages[0].role == 'system' %}
{{- bos_token }}
{%- if hasSystem or tools or enable_thinking %}
  {{- '<|turn>system\\n' + ('<|think|>\\n' if enable_thinking else '') + (messages[0].content | trim if hasSystem else '') }}
  {%- for tool in tools or [] %}
    {%- set declared = {'description': tool.function.description or '', 'parameters': tool.function.parameters or {} } %}
    {{- '<|tool>declaration:' + tool.function.name + write(declared, true) + '<tool|>' }}
  {%- endfor %}
  {{- '<turn|>\\n' }}
{%- endif %}
{%- set state = namespace(isOpen=false, lastQuestion=-1, calls=[]) %}
{%- for message in messages %}{% if message.role == 'user' %}{% set state.lastQuestion = loop.index0 %}{% endif %}{% endfor %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {%- set call = state.calls | selectattr('id', 'equalto', message.tool_call_id) | first %}
    {%- set name = call.function.name if call else message.name or 'unknown' %}
    {{- '<|tool_response>response:' + name + write({'value': message.content}) + '<tool_response|>' }}
  {%- elif message.role == 'assistant' %}
    {%- set state.calls = message.tool_calls or [] %}
    {{- '<|turn>model\\n' if not state.isOpen }}
    {%- if state.calls and message.reasoning_content and loop.index0 > state.lastQuestion %}
      {{- '<|channel>thought\\n' + message.reasoning_content + '\\n<channel|>' }}
    {%- endif %}
    {{- message.content | trim }}
    {%- for call in state.calls %}{{ '<|tool_call>call:' + call.function.name + write(call.function.arguments) + '<tool_call|>' }}{% endfor %}
    {%- set state.isOpen = state.calls | length > 0 %}
    {{- '<turn|>\\n' if not state.isOpen }}
  {%- elif not (loop.first and hasSystem) %}
    {{- ('<turn|>\\n' if state.isOpen else '') + '<|turn>' + message.role + '\\n' + message.content | trim + '<turn|>\\n' }}
    {%- set state.isOpen = false %}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt and not state.isOpen %}
  {{- '<|turn>model\\n' + ('' if enable_thinking else '<|channel>thought\\n<channel|>') }}
{%- endif %}`;

export const hasTokens = (tokenizer: Tokenizer, texts: readonly string[]): boolean =>
  texts.every((text) => tokenizer.idOf(text) !== undefined);

/** The template that a vocabulary's control tokens imply, for a model that comes without one. */
export function builtinTemplate(tokenizer: Tokenizer, architecture = ""): string | undefined {
  if (hasTokens(tokenizer, ["｜DSML｜", "<｜User｜>"]))
    return /^deepseek(_v)?32$/.test(architecture) ? DEEPSEEK_V32 : DEEPSEEK_V4;
  if (hasTokens(tokenizer, ["<|turn>", "<turn|>", "<|channel>"])) return GEMMA;
  if (hasTokens(tokenizer, ["<|im_user|>", "<|im_assistant|>", "<|im_middle|>", "<|im_end|>"])) return KIMI;
  return hasTokens(tokenizer, ["<|im_start|>", "<|im_end|>"]) ? CHATML : undefined;
}
