import { type Call, FILTERS, METHODS, TESTS, TEXT_FILTERS } from "./builtins.js";
import { type Environment, Interpreter, type SyntaxNode } from "./library.js";
import {
  areEqual,
  htmlOf,
  isIn,
  isList,
  isMapping,
  itemsOf,
  type Mapping,
  markup,
  textOf,
  UNDEFINED,
  type Value,
  wrap,
} from "./values.js";

export const nodeOf = (type: string, fields: Partial<SyntaxNode>): SyntaxNode => ({ type, ...fields }) as SyntaxNode;

/** Hands the library a value that has been evaluated already. */
const known = (value: Value): SyntaxNode => nodeOf("Known", { value });

/**
 * Evaluates expressions as Python's jinja2 does, where the library does not. Beside the library's nodes it knows
 * `Printed` and `Iterated`, whose operand is written out or looped over.
 */
export class PythonInterpreter extends Interpreter {
  override evaluate(node: SyntaxNode | undefined, scope: Environment): Value {
    return node ? this.#value(node, scope) : UNDEFINED;
  }

  #value(node: SyntaxNode, scope: Environment): Value {
    switch (node.type) {
      case "Known":
        return node.value as Value;
      case "Printed":
        return wrap(textOf(this.#value(node.operand, scope)));
      case "Iterated": {
        // The library unpacks lists, but not tuples.
        const items = itemsOf(this.#value(node.operand, scope));
        return wrap(items.map((item) => (item.type === "TupleValue" ? item.value : item)));
      }
      case "ObjectLiteral": {
        const entries = [...(node.value as Map<SyntaxNode, SyntaxNode>)];
        return wrap(new Map(entries.map(([key, item]) => [this.#value(key, scope).value, this.#value(item, scope)])));
      }
      case "BinaryExpression":
        return this.#binary(node, scope);
      case "MemberExpression":
        return this.#member(node, scope);
      case "CallExpression":
        return this.#call(node, scope);
      case "FilterExpression":
        return this.#filter(node.filter, this.#value(node.operand, scope), scope);
      case "TestExpression":
        return wrap(this.#test(node.test.value as string, this.#value(node.operand, scope), [], scope) !== node.negate);
      default:
        return this.#byLibrary(node, scope);
    }
  }

  #byLibrary(node: SyntaxNode, scope: Environment): Value {
    return super.evaluate(node, scope);
  }

  #binary(node: SyntaxNode, scope: Environment): Value {
    const operator = node.operator.value;
    if (operator === "and" || operator === "or") return this.#byLibrary(node, scope);
    const [left, right] = [this.#value(node.left, scope), this.#value(node.right, scope)];
    if (operator === "==" || operator === "!=") return wrap(areEqual(left, right) === (operator === "=="));
    if (operator === "in" || operator === "not in") return wrap(isIn(left, right) === (operator === "in"));
    if (operator === "+" && (left.isMarkup || right.isMarkup)) return markup(htmlOf(left) + htmlOf(right));
    if (operator === "~") return wrap(textOf(left) + textOf(right));
    if (operator === "*" && typeof left.value === "string")
      return wrap(left.value.repeat(Math.max(Number(right.value), 0)));
    return this.#byLibrary({ ...node, left: known(left), right: known(right) }, scope);
  }

  #member(node: SyntaxNode, scope: Environment): Value {
    if (!node.computed || node.property.type === "SliceExpression") return this.#byLibrary(node, scope);
    const [object, key] = [this.#value(node.object, scope), this.#value(node.property, scope)];
    if (isMapping(object)) return (object.value as Mapping).get(key.value as string) ?? UNDEFINED;
    const isIndexed = key.type === "IntegerValue" && (isList(object) || typeof object.value === "string");
    return isIndexed ? this.#byLibrary({ ...node, object: known(object), property: known(key) }, scope) : UNDEFINED;
  }

  #call(node: SyntaxNode, scope: Environment): Value {
    const { callee } = node;
    if (callee.type !== "MemberExpression" || callee.computed) return this.#byLibrary(node, scope);
    const object = this.#value(callee.object, scope);
    const method = METHODS.get(`${object.type} ${callee.property.value}`);
    if (method) return wrap(method(object, this.#callWith(node.args, scope)));
    return this.#byLibrary({ ...node, callee: { ...callee, object: known(object) } }, scope);
  }

  /** `filter` is its name, or a call of that. */
  #filter(filter: SyntaxNode, operand: Value, scope: Environment): Value {
    const name = (filter.callee ?? filter).value as string;
    const own = FILTERS.get(name);
    if (own) return wrap(own(operand, this.#callWith(filter.args ?? [], scope)));
    const given = TEXT_FILTERS.has(name) ? wrap(textOf(operand)) : operand;
    return this.#byLibrary(nodeOf("FilterExpression", { operand: known(given), filter }), scope);
  }

  #test(name: string, operand: Value, [other]: Value[], scope: Environment): boolean {
    const test = TESTS.get(name) ?? scope.tests.get(name);
    if (!test) throw new Error(`there is no test named ${name}`);
    return test(operand, other);
  }

  #callWith(nodes: readonly SyntaxNode[], scope: Environment): Call {
    const isNamed = ({ type }: SyntaxNode): boolean => type === "KeywordArgumentExpression";
    return {
      args: nodes.filter((node) => !isNamed(node)).map((node) => this.#value(node, scope)),
      named: Object.fromEntries(
        nodes.filter(isNamed).map(({ key, value }) => [key.value, this.#value(value as SyntaxNode, scope)]),
      ),
      filter: (name, operand, args): Value => {
        const callee = nodeOf("Identifier", { value: name });
        return this.#filter(
          args.length > 0 ? nodeOf("CallExpression", { callee, args: args.map(known) }) : callee,
          operand,
          scope,
        );
      },
      test: (name, operand, args): boolean => this.#test(name, operand, args, scope),
    };
  }
}
