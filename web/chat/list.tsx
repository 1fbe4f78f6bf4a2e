import { Plus, Trash } from "lucide-preact";
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Dialog } from "../dialog.js";
import { IconButton } from "../icon-button.js";
import type { Chat } from "./records.js";
import { type ChatStore, titleOf } from "./store.js";

const nameOf = ({ title, draft }: Chat): string => title || `Draft: ${titleOf(draft)}`;

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export function ChatList({ store, onOpen }: { store: ChatStore; onOpen(): void }): VNode {
  const [toDelete, setToDelete] = useState<Chat>();
  const starter = useRef<HTMLButtonElement>(null);
  const { listed } = store;
  const start = (): void => {
    store.startChat();
    onOpen();
  };
  const decide = (choice: string): void => {
    setToDelete(undefined);
    if (!toDelete || choice !== "delete") return;
    store.deleteChat(toDelete.id);
    starter.current?.focus();
  };
  return (
    <nav class="list" aria-label="Saved chats">
      <button ref={starter} type="button" onClick={start}>
        <Plus aria-hidden="true" /> New chat
      </button>
      <ul>
        {listed.map((chat) => (
          <li key={chat.id}>
            <button
              type="button"
              class="entry"
              aria-current={chat.id === store.chat.id}
              onClick={() => store.openChat(chat.id).then(onOpen)}
            >
              <span dir="auto">{nameOf(chat)}</span>
              <span class="note">{store.answeringTurn(chat.id) ? "Answering…" : TIME.format(chat.updatedMs)}</span>
            </button>
            <IconButton icon={Trash} label={`Delete “${nameOf(chat)}”`} onClick={() => setToDelete(chat)} />
          </li>
        ))}
      </ul>
      <p class="note">Chats are kept in this browser only.</p>
      {toDelete && (
        <Dialog title="Delete this chat?" onClose={decide}>
          <p>“{nameOf(toDelete)}” will be gone for good.</p>
          <div class="buttons">
            <button type="submit">Keep</button>
            <button type="submit" class="danger" value="delete">
              Delete
            </button>
          </div>
        </Dialog>
      )}
    </nav>
  );
}
