import { Template } from "@huggingface/jinja";
import { TierwiseError } from "../errors.js";

/** A value as Python's `repr` writes it. */
function pythonRepr(value: unknown): string {
  if (value === null || typeof value === "boolean") return value === null ? "None" : value ? "True" : "False";
  if (Array.isArray(value)) return `[${value.map(pythonRepr).join(", ")}]`;
  if (typeof value === "object") {
    return `{${Object.entries(value)
      .map((entry) => entry.map(pythonRepr).join(": "))
      .join(", ")}}`;
  }
  const json = JSON.stringify(value);
  if (typeof value !== "string" || (value.includes("'") && !value.includes('"'))) return json;
  return `'${json.slice(1, -1).replace(/\\.|'/g, (found) => (found === "'" ? "\\'" : found === '\\"' ? '"' : found))}'`;
}

/** The library's `string` filter throws on none and on mappings, and writes booleans and lists as JSON. */
const PYTHON_STRING = new Template(
  "{% macro python_string(x) %}{% if x is string or (x is number and x is not boolean) %}{{ x }}" +
    "{% elif x is defined %}{{ python_repr(x | tojson) }}{% endif %}{% endmacro %}",
).parsed.body;

/** What is used here of the library's syntax tree. */
interface SyntaxNode {
  type?: string;
  value?: unknown;
  operand?: SyntaxNode;
  filter?: SyntaxNode;
  callee?: { type: string; value?: string; object?: SyntaxNode; property?: SyntaxNode };
  args?: SyntaxNode[];
  assignee?: SyntaxNode;
  loopvar?: SyntaxNode;
  body?: SyntaxNode[];
}

/** The nodes of a tree, each after its parts. */
function* nodesOf(node: unknown): Generator<SyntaxNode> {
  if (typeof node !== "object" || node === null) return;
  for (const child of node instanceof Map ? node.values() : Object.values(node)) yield* nodesOf(child);
  yield node;
}

const statements = (source: string): SyntaxNode[] => new Template(source).parsed.body;
const callOf = (value: string, args: unknown[]): object => ({
  type: "CallExpression",
  callee: { type: "Identifier", value },
  args,
});

/** In Python, each round of a loop starts from the variables outside it. The library keeps the last round's. */
function scopeRounds(loop: SyntaxNode, id: number): void {
  const own = new Set([...nodesOf(loop.loopvar)].map(({ value }) => value));
  const assigned = [...nodesOf(loop.body)].flatMap(({ type, assignee }) =>
    type === "Set" && assignee?.type === "Identifier" && !own.has(assignee.value) ? [assignee.value] : [],
  );
  const names = [...new Set(assigned)].filter((name) => !String(name).startsWith("outer_"));
  if (names.length === 0) return;
  const copies = (write: (name: unknown) => string): SyntaxNode[] => statements(names.map(write).join(""));
  const body = [...copies((name) => `{% set ${name} = outer_${id}_${name} %}`), ...(loop.body ?? [])];
  const [block] = statements("{% if true %}{% endif %}");
  Object.assign(loop, block, {
    body: [...copies((name) => `{% set outer_${id}_${name} = ${name} %}`), { ...loop, body }],
  });
}

function makePythonic(node: SyntaxNode, id: number): void {
  const { type, operand, filter, callee, args = [] } = node;
  const method = type === "CallExpression" && callee?.type === "MemberExpression" ? callee.property?.value : undefined;
  if (type === "For") scopeRounds(node, id);
  else if (type === "FilterExpression" && filter?.value === "string")
    Object.assign(node, callOf("python_string", [operand]));
  else if (callee?.type === "Identifier" && callee.value === "range") callee.value = "python_range";
  else if (method === "pop") Object.assign(node, callOf("python_pop", [callee?.object, ...args]));
  else if (method === "append") {
    Object.assign(node, callOf("python_extend", [callee?.object, { type: "ArrayLiteral", value: args }]));
  }
}

/** As in the sandbox that transformers renders in. One huge list would end the process, whatever its heap's limit. */
const MOST_RANGE = 100_000;

function pythonRange(first: number, second?: number, step = 1): number[] {
  const [start, stop] = second === undefined ? [0, first] : [first, second];
  const length = Math.ceil((stop - start) / step);
  if (length > MOST_RANGE) {
    throw new TierwiseError(`it loops over a range of more than ${MOST_RANGE} numbers`, { code: "template_failed" });
  }
  return Array.from({ length }, (_, index) => start + index * step);
}

/** Functions get a list as the library's own array of wrapped values. Some GGUFs' templates keep a queue of ids. */
const HELPERS = {
  python_range: pythonRange,
  python_repr: (json: string): string => pythonRepr(JSON.parse(json)),
  python_extend: (list: unknown[], items: unknown[]): void => void list.push(...items),
  python_pop: (list: { value: unknown }[], index = -1): unknown => list.splice(index, 1)[0].value,
};

export type Render = (variables: Record<string, unknown>) => string;

/** Compiles a chat template so that it behaves as in Python's Jinja. */
export function compileTemplate(source: string): Render {
  const template = new Template(source);
  [...nodesOf(template.parsed)].forEach(makePythonic);
  template.parsed.body.unshift(...PYTHON_STRING);
  return (variables) => template.render({ ...variables, ...HELPERS });
}
