/** Behaves as Qwen3.5's does: it thinks unless told not to, trims texts, and insists on a user's message. */
export const THINKING_TEMPLATE =
  `{% if messages | selectattr('role', 'equalto', 'user') | list | length == 0 %}{{ raise_exception('No question') }}{% endif %}` +
  `{{ tools | tojson if tools }}{% for m in messages %}<|im_start|>{{ m.role }}:` +
  `{% if m.role == 'assistant' and loop.last %}<think>{{ (m.reasoning_content or '') | trim }}</think>{% endif %}` +
  `{{ m.content | trim }}{% for c in m.tool_calls or [] %}<tool_call>\n{{ c.function | tojson }}\n</tool_call>{% endfor %}` +
  `<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:<think>` +
  `{{ '</think>' if enable_thinking is false }}{% endif %}`;
