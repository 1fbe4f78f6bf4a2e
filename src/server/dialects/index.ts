import type { Dialect } from "../request.js";
import { CHAT } from "./chat-request.js";
import { COMPLETIONS } from "./completions.js";
import { INFILL } from "./infill.js";
import { MESSAGES } from "./messages-request.js";
import { OLLAMA_CHAT, OLLAMA_GENERATE } from "./ollama-request.js";
import { RESPONSES } from "./responses-request.js";

/** The routes that answer, by path. */
export const DIALECTS: Readonly<Record<string, Dialect>> = {
  "/v1/chat/completions": CHAT,
  "/v1/completions": COMPLETIONS,
  "/v1/responses": RESPONSES,
  "/v1/messages": MESSAGES,
  "/infill": INFILL,
  "/api/chat": OLLAMA_CHAT,
  "/api/generate": OLLAMA_GENERATE,
};
