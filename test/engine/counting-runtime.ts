/**
 * A runtime whose state is a hash of every token fed, and whose only logit is that hash. It keeps the rules of
 * `Runtime` strictly, and records its passes.
 */
export const hashOf = (tokens, from = 0) => tokens.reduce((hash, token) => (hash * 31 + token + 1) % 1_000_003, from);

export function countingRuntime({ recurrent = true, chunk = 512, snapshots = 4, residentShare = 1 } = {}) {
  const live = new Set();
  const passes = [];

  const createSequence = () => ({
    tokens: [],
    position: 0,
    canTruncate: !recurrent,
    truncate(position) {
      if (position > this.position || (recurrent && position !== 0 && position !== this.position)) {
        throw new Error(`Cannot go from ${this.position} to ${position}`);
      }
      this.position = position;
    },
    snapshot() {
      if (live.size >= snapshots) throw new Error("More snapshots than the plan has room for");
      const hash = hashOf(this.tokens.slice(0, this.position));
      const snapshot = { position: this.position, hash, free: () => live.delete(snapshot) };
      live.add(snapshot);
      return snapshot;
    },
    restore(snapshot) {
      const isOnTheWay = snapshot.hash === hashOf(this.tokens.slice(0, snapshot.position));
      if (!live.has(snapshot) || !isOnTheWay) throw new Error("A stale snapshot");
      this.position = snapshot.position;
    },
    free() {},
  });

  async function forward([{ tokens, state, logitsWanted, onLogits }], cancelled) {
    if (tokens.length === 0 || tokens.length > chunk) throw new Error(`A pass of ${tokens.length} tokens`);
    if (cancelled()) {
      if (recurrent) state.position = 0;
      return false;
    }
    passes.push({ from: state.position, tokens: [...tokens] });
    state.tokens = [...state.tokens.slice(0, state.position), ...tokens];
    state.position = state.tokens.length;
    if (logitsWanted === "last") onLogits(Float32Array.of(hashOf(state.tokens)), tokens.length - 1);
    return true;
  }

  return {
    facts: { vocabulary: 1000, maxContext: 100_000 },
    plan: { context: 100_000, chunk, snapshots, residentShare },
    createSequence,
    forward,
    counters: () => ({ expertHits: 0, expertMisses: 0, diskBytes: 0, weightBytes: 0 }),
    live,
    passes,
  };
}
