// What the dialects do alike with the parts of a message.
import { decodeText, hasBadBytes } from "../../platform/files.js";
import { isRecord } from "../../platform/json.js";

const DATA_URL = /^data:[^,]*?(;base64)?,/;
const MEDIA = /image|screenshot|audio|video|file/;

/** A file's text, from base64 or a data URL. Undefined for any other kind of file. */
function textOfFile(data: string): string | undefined {
  const [head = "", isBase64 = head === ""] = DATA_URL.exec(data) ?? [];
  const bytes = Buffer.from(data.slice(head.length), "base64");
  // Node skips whatever is not base64.
  if (!isBase64 || !/^[\w+/=\s-]*$/.test(data.slice(head.length))) return undefined;
  const text = decodeText(bytes);
  return hasBadBytes(bytes, text) || text.includes("\0") || text.startsWith("%PDF-") ? undefined : text;
}

/** Turns an attached text file into a text part, after its name. Other parts stay as they are. */
export function withFileAsText(part: unknown): unknown {
  if (!isRecord(part) || (part.type !== "file" && part.type !== "input_file")) return part;
  const { file_data: data, filename } = isRecord(part.file) ? part.file : part;
  const text = typeof data === "string" ? textOfFile(data) : undefined;
  if (text === undefined) return part;
  return { type: "text", text: typeof filename === "string" ? `${filename}\n\n${text}` : text };
}

/**
 * For a part of a tool's result. A note stands in for one that is not text: the client did not choose it, and a refusal
 * would come again at every later turn.
 */
export function withNoteForMedia(given: unknown): unknown {
  const part = withFileAsText(given);
  if (!isRecord(part) || typeof part.type !== "string") return part;
  const isPdf =
    part.type === "document" && isRecord(part.source) && !["text", "content"].includes(`${part.source.type}`);
  if (!isPdf && !MEDIA.test(part.type)) return part;
  const kind = /image|screenshot/.test(part.type) ? "a picture" : "a file";
  return { type: "text", text: `[The tool returned ${kind}, which this model cannot read.]` };
}
