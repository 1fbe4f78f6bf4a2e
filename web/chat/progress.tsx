import type { VNode } from "preact";
import { formatCount, formatDuration } from "../format.js";
import type { Live } from "../use-status.js";

function describe({ status, problem }: Live): string {
  if (problem?.kind === "frozen") return "The server does not respond";
  const own = problem ? undefined : status?.activity.own;
  if (own?.phase === "answering") return "Answering";
  if (own?.phase === "reading") {
    return `Reading the prompt: ${formatCount(own.done)} of ${formatCount(own.total)} tokens`;
  }
  const isQueued = own?.phase === "waiting" && (own.place > 1 || status?.running !== 0);
  return isQueued ? `Waiting: place ${own.place} in the queue` : "Waiting for the server";
}

/** What happens to a question until its first word comes. Each poll of the status draws it again. */
export function Progress({ live, startedMs }: { live: Live; startedMs: number }): VNode {
  const own = live.problem ? undefined : live.status?.activity.own;
  const share = own?.phase === "reading" ? own.done / own.total : 0;
  return (
    <div class="progress">
      <p class="note">{`${describe(live)} · ${formatDuration((Date.now() - startedMs) / 1000)}`}</p>
      {share > 0 ? <progress key="known" aria-label="Prompt read" value={share} /> : <progress aria-label="Waiting" />}
    </div>
  );
}
