import type { ChatRequest, WireMessage, WirePart } from "../api.js";
import type { Question, Settings, Turn } from "./records.js";

/** The turns that follow `parentId`, the oldest first: the versions of one step of the conversation. */
export const versionsAfter = (turns: readonly Turn[], parentId: string | undefined): Turn[] =>
  turns.filter((turn) => turn.parentId === parentId).sort((a, b) => a.startedMs - b.startedMs);

/** The turn with this id and those that lead to it, the first first. */
export function pathTo(turns: readonly Turn[], id: string | undefined): Turn[] {
  const byId = new Map<string | undefined, Turn>(turns.map((turn) => [turn.id, turn]));
  const path: Turn[] = [];
  for (let turn = byId.get(id); turn; turn = byId.get(turn.parentId)) path.unshift(turn);
  return path;
}

/** The conversation that passes through a turn, and goes on by the latest version of each later step. */
export function threadThrough(turns: readonly Turn[], id: string | undefined): Turn[] {
  const thread = pathTo(turns, id);
  for (;;) {
    const next = versionsAfter(turns, thread.at(-1)?.id).at(-1);
    if (!next) return thread;
    thread.push(next);
  }
}

function userMessage(questions: Question[], canSee: boolean): WireMessage {
  const text = questions.flatMap((question) => question.text || []).join("\n\n");
  const pictures = canSee ? questions.flatMap((question) => question.pictures) : [];
  if (pictures.length === 0) return { role: "user", content: text };
  const parts = pictures.map(({ url }): WirePart => ({ type: "image_url", image_url: { url } }));
  return { role: "user", content: text === "" ? parts : [...parts, { type: "text", text }] };
}

/**
 * The request that answers the last turn of `path`. Templates want the roles to take turns, so a question that got no
 * answer is sent together with the next one.
 */
export function requestFor(path: readonly Turn[], settings: Settings, canSee: boolean): ChatRequest {
  const { model, system, temperature, think } = settings;
  const messages: WireMessage[] = system?.trim() ? [{ role: "system", content: system }] : [];
  const unanswered: Question[] = [];
  for (const { question, thinking, answer, failure } of path) {
    if (failure?.isRefusal) continue;
    unanswered.push(question);
    if (answer === "") continue;
    messages.push(userMessage(unanswered.splice(0), canSee), {
      role: "assistant",
      content: answer,
      reasoning_content: thinking || undefined,
    });
  }
  messages.push(userMessage(unanswered, canSee));
  const thinking = think === undefined ? undefined : { enable_thinking: think };
  return { model, messages, temperature, chat_template_kwargs: thinking };
}
