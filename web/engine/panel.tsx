import type { VNode } from "preact";
import { formatDuration } from "../format.js";
import type { Live } from "../use-status.js";
import { ExpertMap } from "./expert-map.js";
import { MemoryPanel } from "./memory.js";
import { SpeedPanel } from "./speed.js";

export function EnginePanel({ live }: { live: Live }): VNode {
  const { status, problem, staleSeconds } = live;
  const cause = problem ? "The server has given none since." : "The engine reports only between passes.";
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, also by keyboard
    <section class={staleSeconds === undefined ? "engine" : "engine stale"} aria-label="Engine" tabIndex={0}>
      {staleSeconds !== undefined && (
        <p class="age">{`These figures are ${formatDuration(staleSeconds)} old. ${cause}`}</p>
      )}
      {status ? (
        <>
          <SpeedPanel status={status} live={live} />
          <MemoryPanel status={status} />
          {status.layers.length > 0 && <ExpertMap status={status} />}
        </>
      ) : (
        <p class="card note">Speed, memory and experts appear here once the server is ready.</p>
      )}
    </section>
  );
}
