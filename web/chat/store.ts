import { streamChat } from "../api.js";
import { type Change, ChatDatabase, explainStorageFailure } from "./database.js";
import { receive } from "./receive.js";
import { type Chat, isBlank, NO_QUESTION, newId, type Question, type Settings, type Turn } from "./records.js";
import { pathTo, requestFor } from "./thread.js";

/** An answer that is arriving is drawn and saved this often. Drawing takes processor time from the model. */
const DRAW_MS = 50;
const SAVE_MS = 500;
const TITLE_CHARACTERS = 80;

/** Who is asked. */
export interface Target {
  key: string;
  model?: string;
  canSee: boolean;
}

export function titleOf({ text, pictures }: Question): string {
  const characters = [...text.trim().slice(0, 2 * TITLE_CHARACTERS)];
  return characters.slice(0, TITLE_CHARACTERS).join("").replace(/\s+/g, " ") || (pictures[0]?.name ?? "");
}

/** All chats, and the answers that they are receiving. Each change is saved at once, and shown in other tabs. */
export class ChatStore {
  /** Why changes are not being saved. */
  problem?: string;
  readonly #chats = new Map<string, Chat>();
  /** Those of the chats that have been opened. */
  readonly #turns = new Map<string, Turn>();
  /** By chat. An answer goes on while another chat is open. */
  readonly #answers = new Map<string, { turnId: string; stopper: AbortController }>();
  readonly #tabs = new BroadcastChannel("tierwise-chats");
  #database?: ChatDatabase;
  #openId = "";
  #listener = (): void => {};

  /** Opens the chat that the address names, or else the latest. */
  static async open(): Promise<ChatStore> {
    const store = new ChatStore();
    try {
      store.#database = await ChatDatabase.open();
      for (const chat of await store.#database.chats()) store.#chats.set(chat.id, chat);
    } catch (error) {
      store.problem = explainStorageFailure(error);
    }
    store.#tabs.onmessage = ({ data }: MessageEvent<Change>): void => store.#apply(data);
    const id = location.hash.slice(1) || store.listed[0]?.id;
    if (store.#chats.has(id)) await store.openChat(id);
    else store.startChat();
    return store;
  }

  subscribe(listener: () => void): void {
    this.#listener = listener;
  }

  /** The chats that have a turn or a draft, the latest first. */
  get listed(): Chat[] {
    const used = [...this.#chats.values()].filter(({ title, draft }) => title !== "" || !isBlank(draft));
    return used.sort((a, b) => b.updatedMs - a.updatedMs);
  }

  /** The open chat. */
  get chat(): Chat {
    return this.#chats.get(this.#openId) as Chat;
  }

  get turns(): Turn[] {
    return [...this.#turns.values()].filter(({ chatId }) => chatId === this.#openId);
  }

  get isAnswering(): boolean {
    return this.#answers.size > 0;
  }

  /** The id of the turn that a chat is receiving, which is also its request's. */
  answeringTurn(chatId: string): string | undefined {
    return this.#answers.get(chatId)?.turnId;
  }

  async openChat(id: string): Promise<void> {
    const stored = await this.#database?.turnsOf(id).catch((error) => this.#fail(error));
    // What this tab holds already is at least as new.
    for (const turn of stored ?? []) if (!this.#turns.has(turn.id)) this.#turns.set(turn.id, turn);
    if (this.#chats.has(id)) this.#show(id);
  }

  /** Opens an empty chat with the settings of the open one. It is stored with its first change. */
  startChat(settings: Settings = (this.chat ?? this.listed[0])?.settings ?? {}): void {
    const id = newId();
    this.#chats.set(id, { id, title: "", updatedMs: Date.now(), settings, draft: NO_QUESTION });
    this.#show(id);
  }

  update(fields: Partial<Chat>): void {
    this.#commit({ chat: { ...this.chat, ...fields } });
  }

  deleteChat(id: string): void {
    this.#commit({ deletedChatId: id });
  }

  /** Asks after the turn `parentId`. With an `id`, the new turn takes the place of that one. */
  async ask(question: Question, parentId: string | undefined, target: Target, id: string = newId()): Promise<void> {
    const { id: chatId, title, settings } = this.chat;
    if (this.#answers.has(chatId)) return;
    const { key, model, canSee } = target;
    const asked: Turn = { id, chatId, parentId, startedMs: Date.now(), model, question, thinking: "", answer: "" };
    const stopper = new AbortController();
    const { signal } = stopper;
    this.#answers.set(chatId, { turnId: id, stopper });
    this.#commit({ turn: asked });
    this.update({ title: title || titleOf(question), updatedMs: asked.startedMs, shownTurnId: id });

    const request = requestFor(pathTo(this.turns, id), { ...settings, model }, canSee);
    let [drawn, saved] = [asked, asked];
    const latest = (): Turn => this.#turns.get(id) ?? saved;
    const drawer = setInterval(() => {
      if (drawn !== latest()) this.#listener();
      drawn = latest();
    }, DRAW_MS);
    const save = (): void => {
      if (saved === latest()) return;
      saved = latest();
      this.#commit({ turn: saved });
    };
    const saver = setInterval(save, SAVE_MS);
    for await (const turn of receive(asked, streamChat(request, { key, requestId: id, signal }), signal)) {
      if (this.#chats.has(chatId)) this.#turns.set(id, turn);
    }
    clearInterval(drawer);
    clearInterval(saver);
    this.#answers.delete(chatId);
    save();
  }

  stop(chatId: string): void {
    this.#answers.get(chatId)?.stopper.abort();
  }

  /** Saves the answers that are arriving, as far as they have come. */
  saveAnswers(): void {
    for (const { turnId } of this.#answers.values()) {
      const turn = this.#turns.get(turnId);
      if (turn) this.#commit({ turn });
    }
  }

  #show(id: string): void {
    this.#openId = id;
    history.replaceState(null, "", `#${id}`);
    this.#listener();
  }

  #commit(change: Change): void {
    this.#database?.write(change).catch((error) => this.#fail(error));
    this.#tabs.postMessage(change);
    this.#apply(change);
  }

  #apply(change: Change): void {
    if ("chat" in change) this.#chats.set(change.chat.id, change.chat);
    else if ("turn" in change) this.#turns.set(change.turn.id, change.turn);
    else this.#forget(change.deletedChatId);
    this.#listener();
  }

  #forget(id: string): void {
    const { settings } = this.chat;
    this.stop(id);
    this.#chats.delete(id);
    for (const turn of this.#turns.values()) if (turn.chatId === id) this.#turns.delete(turn.id);
    if (id === this.#openId) this.startChat(settings);
  }

  #fail(error: unknown): undefined {
    this.problem = explainStorageFailure(error);
    this.#listener();
  }
}
