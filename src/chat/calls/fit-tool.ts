import { isRecord } from "../../platform/json.js";
import { stringifyExact } from "../exact-json.js";
import type { Tool } from "../tool.js";

/** The property names and constants in a schema, at any depth. */
function* wordsOf(schema: unknown): Generator<string> {
  if (typeof schema !== "object" || schema === null) return;
  const { properties, enum: constants } = schema as Record<string, unknown>;
  if (isRecord(properties)) yield* Object.keys(properties);
  if (Array.isArray(constants)) yield* constants.filter((constant) => typeof constant === "string");
  for (const part of Object.values(schema)) yield* wordsOf(part);
}

/**
 * The tool in a form that the template shows in full. Some templates translate schemas, and lose `$defs` or fail on
 * what they do not expect. Then the description gets the schema. `render` gives "" for a failure.
 */
export function fitTool(tool: Tool, render: (tool: Tool) => string): Tool {
  const { name, description = "", parameters = { type: "object", properties: {} } } = tool.function;
  // Templates escape other characters, each in its own way.
  const words = [name, ...wordsOf(parameters)].filter((word) => /^[\w.-]+$/.test(word));
  const described = `${description} The JSON schema of the arguments: ${stringifyExact(parameters)}`.trimStart();
  const forms = [
    tool.function,
    { name, description, parameters },
    { name, description: described, parameters },
    { name, description: described, parameters: { type: "object", properties: {} } },
  ];
  const fitting = forms.find((form) => {
    const text = render({ type: "function", function: form });
    return words.every((word) => text.includes(word));
  });
  return { type: "function", function: fitting ?? tool.function };
}
