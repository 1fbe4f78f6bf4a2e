import { ArrowDown, Settings2 } from "lucide-preact";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ListedModel } from "../api.js";
import { IconButton } from "../icon-button.js";
import type { Live } from "../use-status.js";
import { Composer } from "./composer.js";
import { NO_QUESTION, type Question, type Settings, type Turn } from "./records.js";
import { SettingsDialog, summarise } from "./settings.js";
import type { ChatStore } from "./store.js";
import { threadThrough, versionsAfter } from "./thread.js";
import { TurnView } from "./turn.js";
import { useFollowing } from "./use-following.js";

/** The chat's own model if the server still has it, and otherwise the one that is loaded. */
function chooseModel({ models, status }: Live, wanted: string | undefined): ListedModel | undefined {
  const named = (name?: string): ListedModel | undefined => models.find(({ id }) => id === name);
  return named(wanted) ?? named(status?.model.name) ?? models[0];
}

export function ChatPanel({ store, live, apiKey }: { store: ChatStore; live: Live; apiKey: string }): VNode {
  const { chat, turns } = store;
  const thread = threadThrough(turns, chat.shownTurnId);
  const answeringId = store.answeringTurn(chat.id);
  const model = chooseModel(live, chat.settings.model);
  const canSee = model?.capabilities?.includes("vision") ?? false;
  const hasPictures = [chat.draft, ...thread.map((turn) => turn.question)].some(({ pictures }) => pictures.length > 0);
  const [showsSettings, setShowsSettings] = useState(false);
  const { isAway, follow, ...log } = useFollowing();
  const box = useRef<HTMLTextAreaElement>(null);

  const focusBox = (): void => {
    // On a phone this would cover half of the answer with the keyboard.
    if (!matchMedia("(pointer: coarse)").matches) box.current?.focus();
  };
  useLayoutEffect(focusBox, []);
  const set = (changed: Settings): void => store.update({ settings: { ...store.chat.settings, ...changed } });
  const ask = (question: Question, parentId?: string, replacedId?: string): void => {
    // The chat keeps its model when another client has the server load a different one.
    if (model) set({ model: model.id });
    store.ask(question, parentId, { key: apiKey, model: model?.id ?? chat.settings.model, canSee }, replacedId);
    follow();
    focusBox();
  };
  const send = (): void => {
    ask(store.chat.draft, thread.at(-1)?.id);
    store.update({ draft: NO_QUESTION });
  };
  const askAgain = (turn: Turn, question: Question): void => {
    const hasNothingToKeep =
      turn.ending && turn === thread.at(-1) && question === turn.question && !(turn.answer || turn.thinking);
    ask(question, turn.parentId, hasNothingToKeep ? turn.id : undefined);
  };
  const stop = (): void => {
    store.stop(chat.id);
    focusBox();
  };

  return (
    <section class="card chat" aria-label="Chat">
      <header>
        {live.models.length > 1 ? (
          <select aria-label="Model" value={model?.id} onChange={(event) => set({ model: event.currentTarget.value })}>
            {live.models.map(({ id }) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        ) : (
          <h2>{model?.id ?? "Chat"}</h2>
        )}
        <span class="note summary">{summarise(chat.settings)}</span>
        <IconButton icon={Settings2} label="Settings" onClick={() => setShowsSettings(true)} />
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, also by keyboard */}
      <div class="log" role="log" aria-label="Conversation" tabIndex={0} {...log}>
        {thread.length === 0 && (
          <p class="empty">
            <img src="icon.svg" alt="" />
            Ask something, and watch the experts that answer.
          </p>
        )}
        {thread.map((turn) => (
          <TurnView
            key={turn.parentId ?? ""}
            turn={turn}
            versions={versionsAfter(turns, turn.parentId)}
            live={live}
            answeringId={answeringId}
            onAsk={(question) => askAgain(turn, question)}
            onShow={({ id }) => store.update({ shownTurnId: id })}
          />
        ))}
      </div>
      <div class="bottom">
        {isAway && <IconButton class="to-end" icon={ArrowDown} label="Go to the end" onClick={follow} />}
        {model && hasPictures && !canSee && <p class="note">This model cannot see, so it gets only the text.</p>}
        <Composer
          box={box}
          draft={chat.draft}
          canSee={canSee}
          isBusy={answeringId !== undefined}
          onDraft={(change) => store.update({ draft: change(store.chat.draft) })}
          onSend={send}
          onStop={stop}
        />
      </div>
      {showsSettings && (
        <SettingsDialog settings={chat.settings} onChange={set} onClose={() => setShowsSettings(false)} />
      )}
    </section>
  );
}
