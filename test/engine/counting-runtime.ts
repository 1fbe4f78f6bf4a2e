const VOCABULARY = 1000;
const CONTEXT = 20_000;

const hashOf = (tokens, from = 0) => tokens.reduce((hash, token) => (hash * 31 + token + 1) % 1_000_003, from);

/** What the counting runtime answers from a fresh start. */
export function rightAnswer(prompt, length, recurrent = true) {
  const answer = [];
  for (let hash = hashOf(prompt); answer.length < length; hash = hashOf(answer.slice(-1), hash)) {
    answer.push((recurrent ? 2 * hash : hash) % VOCABULARY);
  }
  return answer;
}

/**
 * A runtime whose KV cache is the tokens fed, and whose recurrent state is their hash. Its likeliest token depends on all
 * of both. It keeps the rules of `Runtime` strictly, and records its passes. `duringPass` may throw, or cancel.
 */
export function countingRuntime({
  recurrent = true,
  chunk = 512,
  snapshots = 4,
  residentShare = 1,
  sequences = 1,
} = {}) {
  const live = new Set();

  function createSequence() {
    const fixed = new Int32Array(recurrent ? 1 : 0);
    const rows = new Int32Array(CONTEXT);
    const fixedBytes = new Uint8Array(fixed.buffer);
    return {
      fixed,
      rows,
      position: 0,
      settled: true,
      canTruncate: !recurrent,
      truncate(position) {
        if (position === this.position) return;
        if (position > this.position || (recurrent && position !== 0)) {
          throw new Error(`Cannot go from ${this.position} to ${position}`);
        }
        fixed.fill(0);
        this.position = position;
      },
      async settle() {
        this.settled = true;
      },
      snapshot() {
        if (!this.settled) throw new Error("A snapshot of an unsettled sequence");
        if ([...live].filter(({ owner }) => owner === this).length >= snapshots) {
          throw new Error("More snapshots than the plan has room for");
        }
        const copy = fixedBytes.slice();
        const free = () => live.delete(snapshot) && copy.fill(255);
        const snapshot = { owner: this, position: this.position, buffers: () => [copy], free };
        live.add(snapshot);
        return snapshot;
      },
      restore(snapshot) {
        if (!live.has(snapshot) || snapshot.owner !== this) throw new Error("A stale snapshot");
        fixedBytes.set(snapshot.buffers()[0]);
        this.position = snapshot.position;
      },
      buffers(position) {
        if (!this.settled) throw new Error("A read of an unsettled sequence");
        return [fixedBytes, new Uint8Array(rows.buffer, 0, position * 4)];
      },
      buffersAt(position) {
        this.position = position;
        this.settled = true;
        return this.buffers(position);
      },
      free() {},
    };
  }

  function advance({ tokens, state, logitsWanted, onLogits }) {
    state.rows.set(tokens, state.position);
    state.fixed[0] = hashOf(tokens, state.fixed[0]);
    state.settled = false;
    if (logitsWanted !== "last") return;
    const logits = new Float32Array(VOCABULARY);
    logits[(hashOf(state.rows.subarray(0, state.position + tokens.length)) + (state.fixed[0] ?? 0)) % VOCABULARY] = 1;
    onLogits(logits, tokens.length - 1);
  }

  async function forward(segments, cancelled) {
    const pass = segments.map(({ state, tokens }) => ({ from: state.position, tokens: [...tokens] }));
    const rows = pass.flatMap(({ tokens }) => tokens).length;
    if (rows === 0 || rows > chunk) throw new Error(`A pass of ${rows} tokens`);
    let finished = false;
    try {
      await runtime.duringPass(pass);
      if (cancelled()) return false;
      runtime.passes.push(pass);
      segments.forEach(advance);
      finished = true;
      return true;
    } finally {
      for (const { state, tokens } of segments) {
        if (finished) state.position += tokens.length;
        else if (recurrent) state.truncate(0);
      }
    }
  }

  const runtime = {
    facts: { vocabulary: VOCABULARY, maxContext: CONTEXT },
    plan: { context: CONTEXT, chunk, snapshots, residentShare, sequences },
    createSequence,
    forward,
    finishLoading() {},
    counters: () => ({ expertHits: 0, expertMisses: 0, diskBytes: 0, weightBytes: 0 }),
    duringPass(_pass) {},
    recurrent,
    live,
    passes: [],
  };
  return runtime;
}
