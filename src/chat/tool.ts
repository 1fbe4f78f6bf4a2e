import * as z from "zod/mini";
import { TierwiseError } from "../errors.js";
import { isRecord } from "../platform/json.js";
import { jsonSchemaOf, plainJson } from "./schema/standard.js";

/** A function that the model may call, in the shape that OpenAI's API uses. */
export interface Tool {
  type: "function";
  function: {
    name: string;
    description?: string;
    /** A JSON schema for the object of arguments, or a schema that implements Standard JSON Schema, as zod's do. */
    parameters?: object;
    /** Holds the arguments to `parameters` even when the model is free not to call. */
    strict?: boolean;
  };
}

export type ToolChoice = "auto" | "none" | "required" | { name: string };

export interface ToolSettings {
  /** Functions that the model may call. Each call comes as a `toolCall` part. */
  tools?: readonly Tool[];
  /** Whether the model may (`auto`, the default), must not or must call a tool, or which one it must call. */
  toolChoice?: ToolChoice;
  /** `false` allows one call at most. */
  parallelToolCalls?: boolean;
}

/** Names stand unquoted in every family's calls. */
const TOOL_NAME = /^[\p{L}\p{N}_.:/-]{1,256}$/u;

/** Some libraries' schemas are functions. */
export const isSchemaObject = (value: unknown): boolean => isRecord(value) || "~standard" in Object(value);

const toolSchema = z.object({
  type: z.literal("function"),
  function: z.object({
    name: z.string().check(z.regex(TOOL_NAME, "expected 1 to 256 letters, digits or any of _ - . : /")),
    description: z.nullish(z.string()),
    parameters: z.nullish(z.custom(isSchemaObject, "expected a JSON schema, as an object")),
    strict: z.nullish(z.boolean()),
  }),
});

/** The tool as plain JSON, in the caller's order of keys, without those that are null. */
export function plainTool(tool: Tool): Tool {
  const fields = Object.entries(tool.function).filter(([, value]) => value !== null && typeof value !== "function");
  return { type: "function", function: plainJson(Object.fromEntries(fields), "A tool") as Tool["function"] };
}

/** Gives the tools with their parameters as plain JSON. */
export function checkTools(tools: readonly Tool[], choice: ToolChoice): Tool[] {
  const parsed = z.array(toolSchema).safeParse(tools, { error: z.locales.en().localeError });
  if (!parsed.success) {
    const [{ path, message }] = parsed.error.issues;
    throw new TierwiseError(`${z.core.toDotPath(["tools", ...path])} is not valid: ${message}.`);
  }
  const names = new Set<string>();
  for (const { name } of tools.map((tool) => tool.function)) {
    if (names.has(name)) throw new TierwiseError(`Two tools are named ${name}. Give each a name of its own.`);
    names.add(name);
  }
  if (choice === "required" && tools.length === 0) {
    throw new TierwiseError("The tool choice requires a call, but there are no tools. Give at least one.");
  }
  if (typeof choice === "object" && !names.has(choice.name)) {
    throw new TierwiseError(`The tool choice names ${JSON.stringify(choice.name)}, which is not one of the tools.`);
  }
  return tools.map(({ function: given }) => {
    const parameters = given.parameters && jsonSchemaOf(given.parameters, `The schema of the tool ${given.name}`);
    return plainTool({ type: "function", function: { ...given, parameters } });
  });
}
