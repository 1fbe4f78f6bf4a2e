import { totalBytes } from "../../platform/versioned-file.js";
import { landmarksOf } from "../../policy/snapshots.js";
import type { Runtime } from "../runtime/types.js";
import type { PrefixCache } from "./cache.js";
import { cacheKeys } from "./keys.js";
import { type Conversation, type ModelIdentity, readSessionFile, writeSessionFile } from "./session-file.js";

/** A loaded model with its sequences. */
export interface Residence {
  model: ModelIdentity;
  runtime: Runtime;
  cache: PrefixCache;
}

/** Writes a conversation with as much of its state as the cache still holds, and nothing of any other. */
export async function saveSession(residence: Residence, path: string, conversation: Conversation): Promise<void> {
  const { model, runtime, cache } = residence;
  const { sequence, position } = cache.match(cacheKeys(conversation.tokens, conversation.pictures), Infinity);
  await sequence.state.settle();
  const parts = [{ position, buffers: position > 0 ? sequence.buffers(position) : [] }];
  const snapshot = sequence.snapshotBefore(position);
  if (snapshot) parts.push({ position: snapshot.position, buffers: snapshot.buffers() });
  writeSessionFile(path, { model, precision: runtime.precision, trunk: runtime.trunk, ...conversation }, parts);
}

class OtherLayout extends Error {}

/** Reads a conversation, and its state into an idle sequence. If that state does not suit this load, `stale` says why. */
export async function loadSession(
  { model, runtime, cache }: Residence,
  path: string,
): Promise<Conversation & { stale?: string }> {
  const file = readSessionFile(path, model);
  const { messages, tokens, pictures, precision, trunk = "keep", sections, readSection } = file;
  const conversation = { messages, tokens, ...(pictures && { pictures }) };
  const [state, snapshot] = sections;
  if (precision !== runtime.precision) return { ...conversation, stale: `was saved with precision ${precision}` };
  if (trunk !== runtime.trunk) return { ...conversation, stale: `was saved with trunk ${trunk}` };
  if (state.position > runtime.plan.context) return { ...conversation, stale: "is longer than the context" };
  if (state.position === 0) return conversation;
  if (file.model.identity !== model.identity) {
    const stale = file.model.identity
      ? "was saved before the model's files were changed, copied or moved"
      : "does not say exactly which weights it was saved with";
    return { ...conversation, stale };
  }

  const read = (index: number, into: Uint8Array[]): void => {
    if (totalBytes(into) !== sections[index].bytes) throw new OtherLayout();
    readSection(index, into);
  };
  const keys = cacheKeys(tokens, pictures);
  const sequence = await cache.claim(keys);
  try {
    sequence.rewind(0);
    if (snapshot?.position && !sequence.state.canTruncate) {
      read(1, sequence.state.buffersAt(snapshot.position).slice(0, 1));
      await sequence.takeSnapshot();
    }
    read(0, sequence.state.buffersAt(state.position));
    sequence.tokens = keys;
    sequence.landmarks = landmarksOf(state.position + 1, snapshot ? [snapshot.position] : []);
    return conversation;
  } catch (error) {
    sequence.rewind(0);
    if (error instanceof OtherLayout) return { ...conversation, stale: "has a state of another layout" };
    throw error;
  } finally {
    cache.release(sequence);
  }
}
