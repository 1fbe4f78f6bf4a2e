import { stringifyExact } from "../exact-json.js";
import type { Automaton } from "../patterns/patterns.js";
import { Alternatives } from "../schema/alternatives.js";
import { type Branch, intendedTypes, valuesOf } from "../schema/branch.js";
import { type JsonType, typeOf } from "../schema/keywords.js";
import { keyOf, type Place } from "../schema/place.js";
import { Schema } from "../schema/schema.js";
import { Builder, type Item } from "./builder.js";
import { arrayItems } from "./items.js";
import { type Contents, type FreeKey, type MemberStyle, objectMembers } from "./members.js";
import { numberRule } from "./numbers.js";
import { automatonOf, textRule } from "./strings.js";

const MOST_INDENTATION = 32;

/** Keywords that a branch has followed already. A part with no others adds nothing to it. */
const FOLLOWED = new Set(["$ref", "allOf", "anyOf", "oneOf", "if", "then", "else", "discriminator"]);

/** Nothing, a space or one new line. With more, a model that has lost its way writes white space for ever. */
const jsonSpace = (builder: Builder): number =>
  builder.named("space", () =>
    builder.choice(["", " ", builder.sequence("\n", builder.repeat(builder.choice([" ", "\t"]), 0, MOST_INDENTATION))]),
  );

/** A way to write values that differs from JSON's in its strings and keys. */
export interface Notation {
  string(automaton: Automaton): number;
  key(key: string | FreeKey, schema: Schema): Item;
  constants(values: readonly unknown[]): number;
}

function jsonNotation(builder: Builder): Notation {
  const string = (automaton: Automaton): number => {
    const text = textRule(builder, automaton, "json");
    return builder.named(`quoted ${text}`, () => builder.sequence('"', text, '"'));
  };
  return {
    string,
    key: (key, schema) =>
      typeof key === "string" ? JSON.stringify(key) : string(automatonOf(schema, key.branch, key)),
    constants: (values) => builder.texts(values.map((value) => stringifyExact(value))),
  };
}

/** Rules for the JSON values of one schema. They allow only what is valid, though not all that is. */
export class Values {
  readonly alternatives: Alternatives;
  readonly #space: number;
  readonly #comma: number;
  readonly #colon: number;
  /** Outermost first, for naming a contradiction. */
  readonly #made: { rule: number; places: readonly Place[] }[] = [];

  constructor(
    readonly builder: Builder,
    readonly schema: Schema,
    private readonly notation: Notation = jsonNotation(builder),
  ) {
    this.alternatives = new Alternatives(schema);
    this.#space = jsonSpace(builder);
    this.#comma = builder.named("comma", () => builder.sequence(",", this.#space));
    this.#colon = builder.texts([":", ": "]);
  }

  /** The rule, unless nothing can follow it. */
  checked(rule: number): number {
    if (this.builder.isPossible(rule)) return rule;
    const { places = [] } =
      this.#made.findLast((value) => value.places.length > 0 && !this.builder.isPossible(value.rule)) ?? {};
    const own = this.schema.gather(places).filter(({ isDerived }) => !isDerived);
    const keywords = [...new Set(own.flatMap(({ json }) => Object.keys(Object(json))))];
    const rules = keywords.map((keyword) => `"${keyword}"`).join(", ") || "the rules";
    throw this.schema.error(`no value can follow ${rules} at ${places[0]?.path ?? "#"}. Remove the contradiction`);
  }

  /** A value that follows all of these schemas. */
  value(places: readonly Place[]): number {
    const { builder } = this;
    return builder.deferred(`value ${this.schema.root.id} ${keyOf(places)}`, () => {
      const { constants, others } = this.split(places);
      const rules = others.map((branch) => {
        const parts = branch.filter(({ keywords }) => Object.keys(keywords).some((keyword) => !FOLLOWED.has(keyword)));
        return builder.named(`branch ${this.schema.root.id} ${keyOf(parts)}`, () =>
          builder.choice(this.types(parts).map((type) => this.ofType(parts, type))),
        );
      });
      const rule = builder.choice([this.notation.constants(constants), ...rules]);
      this.#made.push({ rule, places });
      return rule;
    });
  }

  /** The values that these schemas list, and their branches that list none. */
  split(places: readonly Place[]): { constants: unknown[]; others: Branch[] } {
    const branches = this.alternatives.branches(places);
    const lists = branches.map((branch) => this.alternatives.validator.constantsOf(branch));
    return { constants: lists.flatMap((list) => list ?? []), others: branches.filter((_, index) => !lists[index]) };
  }

  /** The types to write. Any number may be whole, so numbers that must not be are left out. */
  types(branch: Branch): JsonType[] {
    const types = intendedTypes(branch);
    const redundant = types.includes("integer") && types.includes("number") ? "integer" : "number";
    return types.filter((type) => type !== redundant);
  }

  ofType(branch: Branch, type: JsonType): Item {
    const { builder } = this;
    if (type === "string") return this.notation.string(automatonOf(this.schema, branch));
    if (type === "number" || type === "integer") return numberRule(builder, branch, type === "integer");
    const others = valuesOf(branch, "otherThan").flat();
    if (type === "null" || type === "boolean") {
      const values = type === "null" ? [null] : [true, false];
      return builder.choice(values.filter((value) => !others.includes(value)).map(String));
    }
    const containers = others.filter((value) => typeOf(value) === type);
    if (containers.some((value) => Object.keys(value as object).length > 0)) return builder.never;
    const filled =
      containers.length > 0 ? [this.schema.root.derive("filled", () => ({ minItems: 1, minProperties: 1 }))] : [];
    if (type === "object") return this.object([...branch, ...filled], true);
    const style = { separator: this.#comma, item: (places: readonly Place[]): number => this.value(places) };
    return this.#enclosed("[", arrayItems(builder, this.alternatives, [...branch, ...filled], style), "]");
  }

  /** `isOpen` says whether an object that names no properties may have any. */
  object(branch: Branch, isOpen: boolean): number {
    const { builder } = this;
    const member: MemberStyle["member"] = (key, places) => {
      const name = builder.rule(this.notation.key(key, this.schema));
      const value = this.value(places);
      return builder.named(`member ${name} ${value}`, () => builder.sequence(name, this.#colon, value));
    };
    return this.#enclosed(
      "{",
      objectMembers(builder, this.alternatives, branch, { separator: this.#comma, member }, isOpen),
      "}",
    );
  }

  #enclosed(open: string, { some, mayBeEmpty }: Contents, close: string): number {
    const filled = this.builder.sequence(open, this.#space, some, this.#space, close);
    return mayBeEmpty ? this.builder.choice([open + close, filled]) : filled;
  }
}

/** The rule for an answer's schema. */
export function schemaRule(builder: Builder, schema: Schema): number {
  const values = new Values(builder, schema);
  return values.checked(values.value([schema.root]));
}

/** Refuses what an answer would, without a model. */
export function checkSchema(json: object): void {
  const builder = new Builder();
  schemaRule(builder, new Schema(json, "The schema", true, builder));
}
