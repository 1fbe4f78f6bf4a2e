// Arguments that are like JSON, but whose keys are bare, and whose strings stand unescaped between two quote tags.
import { unmark } from "../tags.js";

/** A string in JSON's own quotes, which a model may slip into, or else a bare key with what stands before it. */
const BARE_KEY = /"(?:[^"\\]|\\[\s\S])*"?|([{,]\s*)([^\s"{}[\],:][^"{}[\],:]*):/g;

const quoteKeys = (text: string): string =>
  text.replace(BARE_KEY, (found, before?: string, key?: string): string =>
    key ? `${before}${JSON.stringify(key.trimEnd())}:` : found,
  );

/** Rewrites marked text as JSON. A string that is still open stays open. */
export function quotedToJson(text: string, markedQuote: string): string {
  const pieces = text.split(markedQuote).map(unmark);
  const rewrite = (piece: string, index: number): string => {
    if (index % 2 === 0) return quoteKeys(piece);
    return JSON.stringify(piece).slice(0, index === pieces.length - 1 ? -1 : undefined);
  };
  return pieces.map(rewrite).join("");
}
