import { setImmediate } from "node:timers/promises";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

// Left to itself, V8 lets a busy heap grow to several times what it holds. A server lives long enough for that.

const LEAST_GARBAGE_BYTES = 2 ** 20;
const MOST_LOOSE_BYTES = 4 * 2 ** 20;
const GARBAGE_SHARE = 1 / 16;

/** What this thread held after its last collection. */
let keptBytes = 0;

/** What only a full collection frees: old objects and large ones. */
function heldBytes(): number {
  const spaces = getHeapSpaceStatistics().filter(({ space_name }) => space_name !== "new_space");
  return spaces.reduce((sum, space) => sum + space.space_used_size, 0);
}

/**
 * Keeps the space for young objects at its present size, and turns `tidyHeap` on, for this thread and for workers that
 * start later. It is for a process that is ours.
 */
export function keepHeapsSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--expose-gc");
  globalThis.gc ??= runInNewContext("gc");
}

/** Collects this thread's garbage, if enough has gathered. Call it where a piece of work has ended. */
export function tidyHeap(): void {
  if (!globalThis.gc || heldBytes() - keptBytes < Math.max(LEAST_GARBAGE_BYTES, keptBytes * GARBAGE_SHARE)) return;
  globalThis.gc();
  keptBytes = heldBytes();
}

/** Collects now, once the present call has ended and let go of its objects. Call it after dropping something large. */
export async function collectGarbage(): Promise<void> {
  await setImmediate();
  globalThis.gc?.();
  keptBytes = heldBytes();
}

let looseBytes = 0;

/**
 * Counts buffers that have been dropped, such as the chunks of an upload, and collects them every few MiB. V8 hardly
 * counts a buffer's bytes, and would let 64 MiB gather.
 */
export function countGarbage(bytes: number): void {
  looseBytes += bytes;
  if (!globalThis.gc || looseBytes < MOST_LOOSE_BYTES) return;
  looseBytes = 0;
  (globalThis.gc as (options: object) => void)({ type: "minor" });
}
