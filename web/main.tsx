import { render, type VNode } from "preact";
import { useLayoutEffect, useReducer, useState } from "preact/hooks";
import { ChatList } from "./chat/list.js";
import { ChatPanel } from "./chat/panel.js";
import { ChatStore } from "./chat/store.js";
import { EnginePanel } from "./engine/panel.js";
import { KeyForm } from "./key-form.js";
import { TopBar, type View } from "./top-bar.js";
import { type ApiKey, useStatus } from "./use-status.js";

/** Kept for as long as the tab is open. */
const KEY_ITEM = "tierwise-api-key";

function App({ store }: { store: ChatStore }): VNode {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  useLayoutEffect(() => store.subscribe(() => redraw(undefined)), [store]);
  const [key, setKey] = useState<ApiKey>(() => ({ text: sessionStorage.getItem(KEY_ITEM) ?? "" }));
  const [view, setView] = useState<View>("chat");
  const live = useStatus(key, store.answeringTurn(store.chat.id));
  const { problem } = live;
  const keepKey = (text: string): void => {
    sessionStorage.setItem(KEY_ITEM, text);
    setKey({ text });
  };
  const alerts = [problem?.kind !== "locked" && problem?.message, store.problem].filter(Boolean);
  return (
    <>
      <TopBar live={live} view={view} onView={setView} />
      <main data-view={view}>
        <div class="banners">
          {problem?.kind === "locked" && (
            <KeyForm wasRefused={problem.key === key && key.text !== ""} onKey={keepKey} />
          )}
          {alerts.map((text, index) => (
            <p key={index} class="banner" role="alert">
              {text}
            </p>
          ))}
        </div>
        <ChatList store={store} onOpen={() => setView("chat")} />
        <ChatPanel key={store.chat.id} store={store} live={live} apiKey={key.text} />
        <EnginePanel live={live} />
      </main>
    </>
  );
}

const store = await ChatStore.open();
// Leaving ends the request, and with it an answer that may have taken minutes.
addEventListener("beforeunload", (event) => store.isAnswering && event.preventDefault());
addEventListener("pagehide", () => store.saveAnswers());
render(<App store={store} />, document.body);
