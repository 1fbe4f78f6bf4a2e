import type { PrefixCache } from "./prefix-cache.js";
import type { Runtime } from "./runtime-types.js";
import {
  type Conversation,
  type ModelIdentity,
  readSessionFile,
  totalBytes,
  writeSessionFile,
} from "./session-file.js";

/** A loaded model with its one sequence. */
export interface Residence {
  model: ModelIdentity;
  runtime: Runtime;
  cache: PrefixCache;
}

/** Writes a conversation with as much of its state as the cache still holds, and nothing of any other. */
export function saveSession({ model, runtime, cache }: Residence, path: string, conversation: Conversation): void {
  const position = cache.rewindTo(conversation.tokens);
  const parts = [{ position, buffers: cache.state.buffersAt(position) }];
  const snapshot = cache.latestSnapshot;
  if (snapshot) parts.push({ position: snapshot.position, buffers: snapshot.buffers() });
  writeSessionFile(path, { model, precision: runtime.precision, trunk: runtime.trunk, ...conversation }, parts);
}

class OtherLayout extends Error {}

/** Reads a conversation, and its state into the cache. If that state does not suit this load, `stale` says why. */
export function loadSession({ model, runtime, cache }: Residence, path: string): Conversation & { stale?: string } {
  return readSessionFile(path, model, ({ messages, tokens, precision, trunk = "keep", sections }, readSection) => {
    const conversation = { messages, tokens };
    const [state, snapshot] = sections;
    if (precision !== runtime.precision) return { ...conversation, stale: `was saved with precision ${precision}` };
    if (trunk !== runtime.trunk) return { ...conversation, stale: `was saved with trunk ${trunk}` };
    if (state.position > runtime.plan.context) return { ...conversation, stale: "is longer than the context" };
    try {
      cache.load(tokens.slice(0, state.position), snapshot?.position, (parts) => {
        if (parts.some((buffers, i) => totalBytes(buffers) !== sections[i].bytes)) throw new OtherLayout();
        for (const buffers of parts) readSection(buffers);
      });
      return conversation;
    } catch (error) {
      if (error instanceof OtherLayout) return { ...conversation, stale: "has a state of another layout" };
      throw error;
    }
  });
}
