import { Activity, PanelLeft, X } from "lucide-preact";
import type { VNode } from "preact";
import { formatCount } from "./format.js";
import { IconButton } from "./icon-button.js";
import type { Live, Problem } from "./use-status.js";

/** What a screen shows that is too narrow for all three. */
export type View = "list" | "chat" | "engine";

const PROBLEM_NAMES: Record<Problem["kind"], string> = {
  locked: "Locked",
  unavailable: "Not ready",
  frozen: "Not responding",
  offline: "Offline",
};

function stateOf({ status, problem, staleSeconds }: Live): [name: string, tone: "good" | "busy" | "bad"] {
  if (problem) return [PROBLEM_NAMES[problem.kind], "bad"];
  if (!status) return ["Connecting", "busy"];
  if (status.isFailing) return ["Failing", "bad"];
  const { reading, answering, waiting } = status.activity;
  if (reading > 0) return ["Reading", "busy"];
  if (staleSeconds !== undefined) return ["Busy", "busy"];
  if (answering > 0) return ["Answering", "busy"];
  return waiting > 0 ? ["Starting", "busy"] : ["Ready", "good"];
}

export function TopBar({ live, view, onView }: { live: Live; view: View; onView(view: View): void }): VNode {
  const model = live.status?.model;
  const [state, tone] = stateOf(live);
  const toggle = (target: View): { "aria-expanded": boolean; onClick(): void } => ({
    "aria-expanded": view === target,
    onClick: (): void => onView(view === target ? "chat" : target),
  });
  return (
    <header class="top">
      <IconButton class="to-list" icon={view === "list" ? X : PanelLeft} label="Chats" {...toggle("list")} />
      <img src="icon.svg" alt="" />
      <h1>tierwise</h1>
      <span class="note">
        {model && `${model.name} · ${model.backend} · context of ${formatCount(model.context)} tokens`}
      </span>
      <span class={`state ${tone}`} role="status">
        {state}
      </span>
      <IconButton
        class="to-engine"
        icon={view === "engine" ? X : Activity}
        label="Speed and memory"
        {...toggle("engine")}
      />
    </header>
  );
}
