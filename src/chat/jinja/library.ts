import * as jinja from "@huggingface/jinja";
import type { Numeral } from "../exact-json.js";

// The parts of @huggingface/jinja that are used here. They are its insides, which is why its version is pinned. Its own
// declarations of them do not resolve from an ES module.

/** A node of the syntax tree. It has only the fields of its type. */
export interface SyntaxNode {
  type: string;
  value: unknown;
  operand: SyntaxNode;
  filter: SyntaxNode;
  test: SyntaxNode;
  negate: boolean;
  callee: SyntaxNode;
  args: SyntaxNode[];
  key: SyntaxNode;
  object: SyntaxNode;
  property: SyntaxNode;
  computed: boolean;
  operator: { value: string };
  left: SyntaxNode;
  right: SyntaxNode;
  lhs: SyntaxNode;
  assignee: SyntaxNode;
  loopvar: SyntaxNode;
  iterable: SyntaxNode;
  body: SyntaxNode[];
}

/** A value as the library wraps it. Lists hold values, and mappings are Maps of them. */
export interface Value {
  type: string;
  value: unknown;
  /** For a number of the client's, how it was written. */
  numeral?: Numeral;
  /** For text that the filter `safe` gave. jinja2 calls that Markup, and escapes any text that is added to it. */
  isMarkup?: boolean;
  __bool__(): { value: boolean };
}

export interface Environment {
  tests: Map<string, (operand: Value) => boolean>;
  /** Wraps the value, and gives the result. */
  set(name: string, value: unknown): Value;
  setVariable(name: string, value: Value): void;
}

interface Interpreter {
  run(program: SyntaxNode): Value;
  evaluate(node: SyntaxNode | undefined, scope: Environment): Value;
}

interface Token {
  type: string;
  value: string;
}

interface Library {
  Environment: new () => Environment;
  Interpreter: new (scope: Environment) => Interpreter;
  Template: new (source: string) => { parsed: SyntaxNode; render(variables: object): string };
  tokenize(source: string, options: { lstrip_blocks: boolean; trim_blocks: boolean }): Token[];
  parse(tokens: Token[]): SyntaxNode;
}

export const { Environment, Interpreter, Template, tokenize, parse } = jinja as unknown as Library;
