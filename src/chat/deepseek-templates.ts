// From V3.2 on, DeepSeek's releases have a Python encoder in place of a template. The sentences here are the ones that the
// models were trained on, and so are DeepSeek's own (MIT licence).

const example = (section: string, name: string): string => `<｜DSML｜${section}>
<｜DSML｜invoke name="$${name}_NAME">
<｜DSML｜parameter name="$PARAMETER_NAME" string="true|false">$PARAMETER_VALUE</｜DSML｜parameter>
...
</｜DSML｜invoke>
<｜DSML｜invoke name="$${name}_NAME2">
...
</｜DSML｜invoke>
</｜DSML｜${section}>`;

const V32_TOOLS = `## Tools

You have access to a set of tools you can use to answer the user's question.
You can invoke functions by writing a "<｜DSML｜function_calls>" block like the following as part of your reply to the user:
${example("function_calls", "FUNCTION")}

String and scalar parameters should be specified as is without any escaping or quotes, while lists and objects should use JSON format. The "string" attribute should be set to "true" for string type parameters and "false" for other types (numbers, booleans, arrays, objects).

If the thinking_mode is enabled, then after function results you should strongly consider outputting a thinking block. Here is an example:

<｜DSML｜function_calls>
...
</｜DSML｜function_calls>

<function_results>
...
</function_results>

<think>...thinking about results</think>

Here are the functions available in JSONSchema format:
<functions>
`;

const V4_TOOLS = `## Tools

You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "<｜DSML｜tool_calls>" block like the following:

${example("tool_calls", "TOOL")}

String parameters should be specified as is and set \`string="true"\`. For all other types (numbers, booleans, arrays, objects), pass the value in JSON format and set \`string="false"\`.

If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside <think>...</think> BEFORE any tool calls or final response.

Otherwise, output directly after </think> with tool calls or final response.

### Available Tool Schemas

`;

const V4_AFTER_TOOLS =
  "\nYou MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n";

const V4_MOST_EFFORT = `Reasoning Effort: Absolute maximum with no shortcuts permitted.
You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root cause, rigorously stress-testing your logic against all potential paths, edge cases, and adversarial scenarios.
Explicitly write out your entire deliberation process, documenting every intermediate step, considered alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.

`;

const text = (words: string): string => `{{- ${JSON.stringify(words)} }}`;

/** The system text and the tools. It also finds the last question, after which thinking is kept. */
const opening = (beforeTools: string, afterTools: string): string => `
{%- set instructions = messages | selectattr('role', 'equalto', 'system') | map(attribute='content') | join('\\n\\n') %}
{{- instructions }}
{%- if tools %}
  {{- '\\n\\n' if instructions }}${text(beforeTools)}
  {%- for tool in tools %}{{ tool.function | tojson + '\\n' }}{% endfor %}${text(afterTools)}
{%- endif %}
{%- set turns = messages | rejectattr('role', 'equalto', 'system') | list %}
{%- set last = namespace(question=-1) %}
{%- for turn in turns %}{% if turn.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}`;

/** An assistant's turn, from after its opening. */
const answer = (section: string, keepsThinking: string, noArguments = ""): string => `
{{- '<think>' + (turn.reasoning_content or '') if thinks and (${keepsThinking}) }}</think>{{ turn.content }}
{%- if turn.tool_calls %}
  {{- '\\n\\n<｜DSML｜${section}>\\n' }}
  {%- for call in turn.tool_calls %}
    {{- '<｜DSML｜invoke name="' + call.function.name + '">\\n' }}
    {%- for name, value in call.function.arguments | items %}
      {{- '<｜DSML｜parameter name="' + name + '" string="' + (value is string) | tojson + '">' }}
      {{- (value if value is string else value | tojson) + '</｜DSML｜parameter>\\n' }}
    {%- else %}${text(noArguments)}
    {%- endfor %}
    {{- '</｜DSML｜invoke>\\n' }}
  {%- endfor %}
  {{- '</｜DSML｜${section}>' }}
{%- endif %}
{{- '<｜end▁of▁sentence｜>' }}`;

const START = "{%- set thinks = thinking or enable_thinking %}{{ bos_token }}";

export const DEEPSEEK_V32 = `${START}${opening(V32_TOOLS, "</functions>\n")}
{%- macro reply(before) %}{{ '\\n\\n' if before.role == 'tool' else '<｜Assistant｜>' }}{% endmacro %}
{%- for turn in turns %}
  {%- set before = {} if loop.first else turns[loop.index0 - 1] %}
  {%- if turn.role == 'assistant' %}{{ reply(before) }}${answer("function_calls", "loop.index0 > last.question")}
  {%- elif turn.role == 'tool' %}
    {{- '\\n\\n<function_results>' if before.role != 'tool' }}{{ '\\n<result>' + turn.content + '</result>' }}
    {{- '\\n</function_results>' if loop.last or turns[loop.index].role != 'tool' }}
  {%- else %}{{ '<｜User｜>' + turn.content }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ reply(turns[-1] if turns else {}) + ('<think>' if thinks else '</think>') }}{% endif %}`;

/** Results are part of the user's turn. A conversation with tools keeps all its thinking. */
export const DEEPSEEK_V4 = `${START}
{%- if thinks and reasoning_effort == 'max' %}${text(V4_MOST_EFFORT)}{% endif %}${opening(V4_TOOLS, V4_AFTER_TOOLS)}
{%- set usesTools = tools or turns | selectattr('role', 'equalto', 'tool') | list %}
{%- for turn in turns %}
  {%- if turn.role == 'assistant' %}<｜Assistant｜>${answer("tool_calls", "usesTools or loop.index0 > last.question", "\n")}
  {%- else %}
    {{- '<｜User｜>' if loop.first or turns[loop.index0 - 1].role == 'assistant' else '\\n\\n' }}
    {{- '<tool_result>' + turn.content + '</tool_result>' if turn.role == 'tool' else turn.content }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<｜Assistant｜>' + ('<think>' if thinks else '</think>') }}{% endif %}`;
