import { Template } from "@huggingface/jinja";

/** The library's `string` filter throws on none and on mappings, and writes booleans in lower case. */
const PYTHON_STRING = new Template(
  "{% macro python_string(x) %}{% if x is none %}None{% elif x is boolean %}{{ 'True' if x else 'False' }}" +
    "{% elif x is mapping %}{{ x | tojson }}{% elif x is defined %}{{ x | string }}{% endif %}{% endmacro %}",
).parsed.body;

interface SyntaxNode {
  type?: string;
  operand?: unknown;
  filter?: { value?: unknown };
}

function usePythonString(node: unknown): void {
  if (typeof node !== "object" || node === null) return;
  for (const child of node instanceof Map ? node.values() : Object.values(node)) usePythonString(child);
  const { type, operand, filter } = node as SyntaxNode;
  if (type === "FilterExpression" && filter?.value === "string") {
    Object.assign(node, {
      type: "CallExpression",
      callee: { type: "Identifier", value: "python_string" },
      args: [operand],
    });
  }
}

/** Compiles a chat template so that it prints values as Python's Jinja does. */
export function compileTemplate(source: string): Template {
  const template = new Template(source);
  usePythonString(template.parsed);
  template.parsed.body.unshift(...PYTHON_STRING);
  return template;
}
