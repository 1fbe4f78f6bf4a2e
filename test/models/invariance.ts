import { expect, test } from "vitest";
import { ALL_MODELS, BACKEND_NAMES, logitsOf, recording, sameBits, withRuntime } from "../support/runtime.js";

/** The baseline is slow and has one thread, so it runs fewer tokens. */
const lengthFor = (backend) => (backend === "baseline" ? 5 : Infinity);

/** A model's two formats differ only as it is loaded, so the slower backends run one of them. */
const modelsFor = (backend) => ALL_MODELS.filter(({ name }) => backend === BACKEND_NAMES[0] || !name.includes("GGUF"));

export function testInvariance(backend) {
  test.each(modelsFor(backend))(
    "the logits of $name depend only on its tokens",
    async ({ path, vocab, tokens: allTokens }) => {
      const tokens = allTokens.slice(0, lengthFor(backend));
      const cut = Math.floor(tokens.length * 0.6);
      const [head, tail, others] = [tokens.slice(0, cut), tokens.slice(cut), tokens.toReversed().slice(0, cut)];
      const withOptions = (options, use) => withRuntime(path, { backend, sequences: 2, ...options }, use);

      const { expected, ofOthers, saved, expertBytes } = await withOptions({ threads: 1 }, async (runtime) => {
        const state = runtime.createSequence();
        const expected = await logitsOf(runtime, tokens, tokens.length, state);
        state.truncate(0);
        const ofOthers = await logitsOf(runtime, others, cut, state);
        state.truncate(0);
        await logitsOf(runtime, head, cut, state);
        const saved = state.buffersAt(cut).map((buffer) => buffer.slice());
        return { expected, ofOthers, saved, expertBytes: runtime.plan.expertBytes };
      });
      const expectFrom = (position, logits, situation) =>
        expect(sameBits(logits, expected.subarray(position * vocab)), situation).toBe(true);

      await withOptions({ threads: 3, context: 77, expertCacheBytes: Math.floor(expertBytes / 3) }, async (runtime) => {
        const [state, other] = [runtime.createSequence(), runtime.createSequence()];
        for (const [i, buffer] of state.buffersAt(cut).entries()) buffer.set(saved[i]);
        const snapshot = state.snapshot();
        expectFrom(cut, await logitsOf(runtime, tail, 1, state), "a saved state, then a token at a time");

        state.restore(snapshot);
        const [ours, theirs] = [[], []];
        await runtime.forward([recording(other, others, theirs), recording(state, tail, ours)]);
        expectFrom(cut, Float32Array.from(ours), "a snapshot, then the second of two sequences in a pass");
        expect(sameBits(Float32Array.from(theirs), ofOthers), "the first of two sequences in a pass").toBe(true);

        state.restore(snapshot);
        other.truncate(0);
        const together = [[], []];
        for (const [i, token] of tail.slice(0, 6).entries()) {
          const segments = [recording(state, [token], together[0]), recording(other, [others[i]], together[1])];
          // The same program serves both orders.
          await runtime.forward(i % 2 ? segments : segments.toReversed());
        }
        for (const [i, alone] of [expected.subarray(cut * vocab), ofOthers].entries()) {
          const logits = Float32Array.from(together[i]);
          expect(sameBits(logits, alone.subarray(0, logits.length)), "two sequences that decode together").toBe(true);
        }
      });

      await withOptions({ threads: 2, expertCacheBytes: 0 }, async (runtime) => {
        const state = runtime.createSequence();
        expectFrom(0, await logitsOf(runtime, tokens, 7, state), "no expert cache, and chunks of 7");

        state.truncate(0);
        const replayed = await logitsOf(runtime, tokens.slice(0, 10), 1, state);
        expect(sameBits(replayed, expected.subarray(0, replayed.length)), "no expert cache, and decoding").toBe(true);

        state.truncate(0);
        const last = [];
        await runtime.forward([{ kind: "prefill", tokens: head, state, logitsWanted: "none" }]);
        await runtime.forward([{ ...recording(state, tail, last), logitsWanted: "last" }]);
        expectFrom(tokens.length - 1, Float32Array.from(last), "only the last position wanted");
      });
    },
  );
}
