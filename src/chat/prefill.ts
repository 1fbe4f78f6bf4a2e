// A conversation whose last message is the start of the reply.
import { TierwiseError } from "../errors.js";
import type { Message, Turn } from "./message.js";
import { type PromptSettings, THINK_CLOSE, THINK_OPEN } from "./prompt.js";
import type { ToolSettings } from "./tool.js";

type Demands = ToolSettings & { schema?: object };

export const isOpenMessage = (message?: Message): boolean =>
  message?.role === "assistant" && !message.tool_calls?.length;

export const leavesTextFree = ({ schema, toolChoice = "auto" }: Demands): boolean =>
  schema === undefined && (toolChoice === "auto" || toolChoice === "none");

/** Checks the last turn. Gives the turns for a layout, and the part of the last one that goes on, unless it is empty. */
export function withOpenTurn(turns: readonly Turn[]): [Turn[], PromptSettings["continues"]] {
  const earlier = turns.slice(0, -1);
  const last = turns[earlier.length];
  if (last.role !== "assistant" || last.calls.length > 0) {
    throw new TierwiseError("The last message can be continued only if it is the assistant's, and has no tool calls.");
  }
  const { content, reasoning } = last;
  if (!reasoning && content.startsWith(THINK_OPEN) && !content.includes(THINK_CLOSE)) {
    const thought = content.slice(THINK_OPEN.length).trimStart();
    return [[...earlier, { ...last, content: "", reasoning: thought }], "thinking"];
  }
  if (content === "" && !reasoning && earlier.length > 0) return [earlier, undefined];
  return [[...turns], content === "" && reasoning ? "thinking" : "text"];
}

/** A grammar describes a whole answer, and cannot take one over half-way. */
export function checkContinuedText(demands: Demands): void {
  if (leavesTextFree(demands)) return;
  throw new TierwiseError(
    `An assistant's message cannot be continued under ${demands.schema ? "a JSON schema" : "a tool choice that forces a call"}. Leave one of them out.`,
  );
}
