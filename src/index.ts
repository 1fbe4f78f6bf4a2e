export type { Message } from "./chat/message.js";
export type { Tool } from "./chat/tool.js";
export { TierwiseError } from "./errors.js";
export type { Part, Usage } from "./library/answer.js";
export type { ChatOptions, CompletionOptions } from "./library/answer-options.js";
export type { EmbedOptions } from "./library/embed.js";
export type { LoadOptions, Progress } from "./library/load-options.js";
export { loadModel, type Model } from "./library/model.js";
export type { Session } from "./library/session.js";
