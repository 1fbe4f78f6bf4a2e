import { TierwiseError } from "../../errors.js";
import { nodeOf, PythonInterpreter } from "./interpreter.js";
import { Environment, parse, type SyntaxNode, Template, tokenize } from "./library.js";
import { callable, itemsOf, type Mapping, type Value, wrap } from "./values.js";

/** The nodes of a tree, each after its parts. */
function* nodesOf(node: unknown): Generator<SyntaxNode> {
  if (typeof node !== "object" || node === null) return;
  for (const child of node instanceof Map ? node.values() : Object.values(node)) yield* nodesOf(child);
  yield node as SyntaxNode;
}

const statements = (source: string): SyntaxNode[] => new Template(source).parsed.body;

/** In Python, each round of a loop starts from the variables outside it. The library keeps the last round's. */
function scopeRounds(loop: SyntaxNode, id: number): void {
  const own = new Set([...nodesOf(loop.loopvar)].map(({ value }) => value));
  const assigned = [...nodesOf(loop.body)].flatMap(({ type, assignee }) =>
    type === "Set" && assignee.type === "Identifier" && !own.has(assignee.value) ? [assignee.value] : [],
  );
  const names = [...new Set(assigned)].filter((name) => !String(name).startsWith("outer_"));
  if (names.length === 0) return;
  const copies = (write: (name: unknown) => string): SyntaxNode[] => statements(names.map(write).join(""));
  const body = [...copies((name) => `{% set ${name} = outer_${id}_${name} %}`), ...loop.body];
  const [block] = statements("{% if true %}{% endif %}");
  Object.assign(loop, block, {
    body: [...copies((name) => `{% set outer_${id}_${name} = ${name} %}`), { ...loop, body }],
  });
}

const BLOCKS = ["body", "alternate", "defaultBlock"];
const PRINTS_BY_ITSELF = /^(If|For|Set|Macro|Break|Continue|Comment|StringLiteral|\w+Statement)$/;

/** Marks what the node prints and what it loops over, for the interpreter. */
function makePythonic(node: SyntaxNode, id: number): void {
  for (const [key, block] of Object.entries(node)) {
    if (!BLOCKS.includes(key)) continue;
    const marked = block.map((part: SyntaxNode) =>
      PRINTS_BY_ITSELF.test(part.type) ? part : nodeOf("Printed", { operand: part }),
    );
    Object.assign(node, { [key]: marked });
  }
  if (node.type !== "For") return;
  const { iterable } = node;
  if (iterable.type === "SelectExpression") iterable.lhs = nodeOf("Iterated", { operand: iterable.lhs });
  else node.iterable = nodeOf("Iterated", { operand: iterable });
  scopeRounds(node, id);
}

function parseTemplate(source: string): SyntaxNode {
  const tokens = tokenize(source, { lstrip_blocks: true, trim_blocks: true });
  // The library's tests take no argument, but `is sameas true` is `is true`.
  const isSameAs = (index: number): boolean => tokens[index].type === "Identifier" && tokens[index].value === "sameas";
  const program = parse(
    tokens.filter((_, index) => !(isSameAs(index) && /^(true|false|none)$/.test(tokens[index + 1].value))),
  );
  [...nodesOf(program)].forEach(makePythonic);
  return program;
}

/** As in the sandbox that transformers renders in. One huge list would end the process, whatever its heap's limit. */
const MOST_RANGE = 100_000;

function range(bounds: Value[]): Value {
  const [first, second, step = 1] = bounds.map(({ value }) => Number(value));
  const [start, stop] = second === undefined ? [0, first] : [first, second];
  const length = Math.ceil((stop - start) / step);
  if (length > MOST_RANGE) {
    throw new TierwiseError(`it loops over a range of more than ${MOST_RANGE} numbers`, { code: "template_failed" });
  }
  return wrap(Array.from({ length }, (_, index) => start + index * step));
}

/** The library sets its globals up only inside its own rendering, so one rendering hands them over. */
function libraryGlobals(): Mapping {
  const names = ["true", "false", "none", "True", "False", "None", "raise_exception", "strftime_now"];
  let globals: Mapping = new Map();
  const take = (mapping: Mapping): void => {
    globals = mapping;
  };
  new Template(`{{ take({${names.map((name) => `"${name}": ${name}`)}}) }}`).render({ take });
  const pairsOf = (source: Value): unknown[][] =>
    source.value instanceof Map
      ? [...source.value]
      : itemsOf(source).map((pair) => [itemsOf(pair)[0].value, itemsOf(pair)[1]]);
  globals.set("range", callable(range));
  return globals.set(
    "dict",
    callable((sources) => wrap(new Map(sources.flatMap(pairsOf) as [string, Value][]))),
  );
}

/** The variables are exact JSON. */
export type Render = (variables: Record<string, unknown>) => string;

/** Compiles a chat template so that it behaves as in Python's jinja2. */
export function compileTemplate(source: string): Render {
  const program = parseTemplate(source);
  const globals = libraryGlobals();
  return (variables) => {
    const scope = new Environment();
    // The globals come last, so that no variable can take the place of `true`.
    for (const [name, value] of [...Object.entries(variables), ...globals]) {
      scope.setVariable(name as string, wrap(value));
    }
    return new PythonInterpreter(scope).run(program).value as string;
  };
}
