import { TierwiseError } from "../errors.js";
import { plainJson } from "./schema/standard.js";

/** What a caller adds to the variables of a chat template, such as `preserve_thinking`. */
export type TemplateVariables = Readonly<Record<string, unknown>>;

/** Gives the variables as plain JSON. Those that hold the conversation itself cannot be replaced. */
export function checkTemplateVariables(given: TemplateVariables): TemplateVariables {
  const { add_generation_prompt: opensReply, ...variables } = plainJson(
    given,
    "A template variable",
  ) as TemplateVariables;
  const taken =
    opensReply === false ? "add_generation_prompt" : ["messages", "tools"].find((name) => name in variables);
  if (taken) {
    throw new TierwiseError(`The template variable ${taken} is set from the request itself. Leave it out.`);
  }
  return variables;
}
