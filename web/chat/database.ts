import { type DBSchema, type IDBPDatabase, openDB } from "idb";
import type { Chat, Turn } from "./records.js";

const NAME = "tierwise";
const VERSION = 1;

interface Schema extends DBSchema {
  chats: { key: string; value: Chat };
  turns: { key: string; value: Turn; indexes: { chatId: string } };
}

/** One change to the chats. It is written here, and sent to the other tabs. */
export type Change = { chat: Chat } | { turn: Turn } | { deletedChatId: string };

/** The chats in this browser's IndexedDB. */
export class ChatDatabase {
  private constructor(private readonly database: IDBPDatabase<Schema>) {}

  static async open(): Promise<ChatDatabase> {
    const database: IDBPDatabase<Schema> = await openDB<Schema>(NAME, VERSION, {
      upgrade(created): void {
        created.createObjectStore("chats", { keyPath: "id" });
        created.createObjectStore("turns", { keyPath: "id" }).createIndex("chatId", "chatId");
      },
      // A newer page in another tab waits for this before it migrates.
      blocking: (): void => database.close(),
    });
    return new ChatDatabase(database);
  }

  chats(): Promise<Chat[]> {
    return this.database.getAll("chats");
  }

  turnsOf(chatId: string): Promise<Turn[]> {
    return this.database.getAllFromIndex("turns", "chatId", chatId);
  }

  async write(change: Change): Promise<void> {
    const transaction = this.database.transaction(["chats", "turns"], "readwrite");
    const [chats, turns] = [transaction.objectStore("chats"), transaction.objectStore("turns")];
    const requests: Promise<unknown>[] = [transaction.done];
    if ("chat" in change) requests.push(chats.put(change.chat));
    else if ("turn" in change) requests.push(turns.put(change.turn));
    else {
      const turnIds = await turns.index("chatId").getAllKeys(change.deletedChatId);
      requests.push(chats.delete(change.deletedChatId), ...turnIds.map((id) => turns.delete(id)));
    }
    // A transaction that is left to commit by itself is aborted if the page closes first.
    transaction.commit();
    await Promise.all(requests);
  }
}

export function explainStorageFailure(error: unknown): string {
  const { name, message } = error as Error;
  const causes: Record<string, string> = {
    VersionError: "A newer tierwise has stored chats in this browser. They are untouched; update tierwise to see them",
    QuotaExceededError: "The browser has no room left. Delete some chats, or free some disk space",
  };
  return `Chats are not being saved. ${causes[name] ?? `The browser's storage failed (${message})`}.`;
}
