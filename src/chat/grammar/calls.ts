import { TierwiseError } from "../../errors.js";
import { anyOf } from "../../text/patterns.js";
import { type ArgumentTags, type CallSyntax, tagTypeOf, tagValueOf } from "../calls/syntax.js";
import { type Branch, listingOf, typesOf } from "../schema/branch.js";
import type { Place } from "../schema/place.js";
import { Schema } from "../schema/schema.js";
import type { Tool } from "../tool.js";
import type { Item } from "./builder.js";
import { type MemberStyle, objectMembers } from "./members.js";
import { quotedNotation } from "./quoted-notation.js";
import { automatonOf, type MorePatterns, textRule } from "./strings.js";
import type { TaggedText } from "./tagged-text.js";
import { Values } from "./values.js";

const NO_PARAMETERS = { type: "object", properties: {} };
export const ANY_PARAMETERS = { type: "object", additionalProperties: true };
const BARE_KEY = "^[A-Za-z0-9_. -]{1,64}$";

function taggedStyle(text: TaggedText, values: Values, tags: ArgumentTags): MemberStyle {
  const { builder, schema } = values;
  const bare = (branch: Branch, more: MorePatterns): number =>
    textRule(builder, automatonOf(schema, branch, more), "bare");
  const labelled = (type: string, value: Item): number => builder.sequence(text.rule(tags.after(type)), value);
  // A string stands as it is, up to the end tag.
  const end = tags.end.trim();
  const lacked = text.hasToken(end) ? [] : [anyOf([end])];
  const valueRule = (places: readonly Place[]): number => {
    const { constants, others } = values.split(places);
    const listed = [...new Set(constants.map(tagTypeOf))].map((type) =>
      labelled(type, builder.texts(constants.filter((value) => tagTypeOf(value) === type).map(tagValueOf))),
    );
    const free = others.flatMap((branch) =>
      values
        .types(branch)
        .map((type) =>
          labelled(
            type.replace("integer", "number"),
            type === "string" ? bare(branch, { lacked }) : values.ofType(branch, type),
          ),
        ),
    );
    return builder.choice([...listed, ...free]);
  };
  return {
    separator: "",
    member(key, places): number {
      const name =
        typeof key === "string" ? key : bare(key.branch, { ...key, found: [...(key.found ?? []), BARE_KEY] });
      return builder.sequence(text.rule(tags.before), name, valueRule(places), text.rule(tags.end));
    },
  };
}

function argumentsRule(text: TaggedText, syntax: CallSyntax, schema: Schema): number {
  const { builder } = text;
  const values = new Values(builder, schema, syntax.quote ? quotedNotation(text, syntax.quote) : undefined);
  const { alternatives } = values;
  const branches = alternatives.branches([schema.root]).filter((branch) => typesOf(branch).includes("object"));
  const options = branches.map((branch) => {
    const listing = listingOf(branch);
    if (listing)
      schema.refuse(
        [listing],
        "const" in Object(listing.json) ? "const" : "enum",
        "must stand on an argument, not on all of them",
      );
    // An empty list of properties is how a tool says that it takes nothing.
    const isOpen = branch.every((part) => part.isDerived || part.keywords.properties === undefined);
    if (!syntax.argumentTags) return values.object(branch, isOpen);
    const { some, mayBeEmpty } = objectMembers(
      builder,
      alternatives,
      branch,
      taggedStyle(text, values, syntax.argumentTags),
      isOpen,
    );
    return mayBeEmpty ? builder.optional(some) : some;
  });
  return values.checked(builder.choice(options));
}

/** One call of this tool. Unless `refuses`, a schema that cannot be used at all leaves the arguments free. */
export function callRule(text: TaggedText, syntax: CallSyntax, tool: Tool["function"], refuses: boolean): number {
  const { builder } = text;
  const title = `The schema of the tool ${tool.name}`;
  let values: number;
  try {
    values = argumentsRule(text, syntax, new Schema(tool.parameters ?? NO_PARAMETERS, title, refuses, builder));
  } catch (error) {
    if (refuses || !(error instanceof TierwiseError)) throw error;
    builder.dropDeferred();
    values = argumentsRule(text, syntax, new Schema(ANY_PARAMETERS, title, false, builder));
  }
  const [before, after, end] = syntax.call;
  const number = builder.repeat(builder.byteRange(0x30, 0x39), 1, 4);
  const numbered = after.split("#").flatMap((piece, index) => [index > 0 ? number : "", text.rule(piece)]);
  return builder.sequence(text.rule(before), tool.name, ...numbered, values, text.rule(end));
}
