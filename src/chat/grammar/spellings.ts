import type { Spellings } from "../../engine/sampling/constraint-grammar.js";
import type { Tokenizer } from "../../text/tokenizer.js";

/** The worker has no tokenizer. Shared memory lets every request bring it the tokens' bytes without a copy. */
export function shareSpellings(tokenizer: Tokenizer): Spellings {
  const starts = new Uint32Array(new SharedArrayBuffer(4 * (tokenizer.size + 1)));
  let longestBytes = 0;
  for (let id = 0; id < tokenizer.size; id++) {
    starts[id + 1] = starts[id] + (tokenizer.isControl(id) ? 0 : tokenizer.bytesOf(id).length);
    longestBytes = Math.max(longestBytes, starts[id + 1] - starts[id]);
  }
  const bytes = new Uint8Array(new SharedArrayBuffer(starts[tokenizer.size]));
  for (let id = 0; id < tokenizer.size; id++)
    if (starts[id + 1] > starts[id]) bytes.set(tokenizer.bytesOf(id), starts[id]);
  return { bytes, starts, longestBytes };
}
