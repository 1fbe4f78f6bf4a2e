import { Builder } from "../src/chat/grammar/builder.js";
import { schemaRule } from "../src/chat/grammar/values.js";
import { Schema } from "../src/chat/schema/schema.js";
import type { Rules } from "../src/engine/sampling/constraint-grammar.js";
import { Matcher } from "../src/engine/sampling/constraint-matcher.js";
import { seededRandom } from "../src/engine/sampling/random.js";

const BYTES = Uint8Array.from({ length: 256 }, (_, byte) => byte);
/** What closes something is favoured, so that most answers end. */
const WEIGHTS = Array.from(
  BYTES,
  (byte) => ({ '"': 40, ",": 60, "]": 50, "}": 30 })[String.fromCharCode(byte)] ?? (byte > 127 ? 0.1 : 1),
);
const END_WEIGHT = 20;

export function strictRules(schema: unknown): Rules {
  const builder = new Builder();
  return builder.finish(schemaRule(builder, new Schema(schema, "The schema", true, builder)));
}

export function allows(rules: Rules, text: string): boolean {
  const matcher = new Matcher(rules);
  const bytes = Buffer.from(text);
  return matcher.readBytes(bytes, 0, bytes.length) && matcher.isComplete;
}

/** What a model that writes random bytes would answer. Undefined if it has not ended after `mostBytes`. */
export function randomAnswer(rules: Rules, seed: number, mostBytes: number): string | undefined {
  const random = seededRandom(seed);
  const matcher = new Matcher(rules);
  const answer: number[] = [];
  while (answer.length < mostBytes) {
    let [chosen, total] = [-1, matcher.isComplete ? END_WEIGHT : 0];
    for (const byte of BYTES) {
      if (!matcher.allows(BYTES, byte, byte + 1)) continue;
      total += WEIGHTS[byte];
      if (random() * total < WEIGHTS[byte]) chosen = byte;
    }
    if (total === 0) throw new Error(`Nothing can follow ${JSON.stringify(Buffer.from(answer).toString())}.`);
    if (chosen < 0) return Buffer.from(answer).toString();
    matcher.readBytes(BYTES, chosen, chosen + 1);
    answer.push(chosen);
  }
  return undefined;
}
