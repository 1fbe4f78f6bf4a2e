// What the dialects do alike with the parts of a message.

import * as z from "zod/mini";
import { contentOf, type Message, type PicturePart, picturePart, piecesOf } from "../../chat/message.js";
import { pictureIn } from "../../chat/pictures.js";
import { TierwiseError } from "../../errors.js";
import { pictureSize } from "../../formats/pictures/header.js";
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

export const pictureSchema = z.object({ type: z.literal("image_url"), image_url: z.object({ url: z.string() }) });

export const base64Picture = (data: string): PicturePart =>
  picturePart(data.startsWith("data:") ? data : `data:;base64,${data}`);

/** Gives a picture the one form, whichever API's it has. Other parts stay as they are. */
export function withUsualPicture(part: unknown): unknown {
  if (!isRecord(part) || !/^(image|image_url|input_image|computer_screenshot)$/.test(String(part.type))) return part;
  const { source, image_url: given = source } = part;
  const url = isRecord(given) ? given.url : given;
  if (typeof url === "string") return picturePart(url);
  return isRecord(source) && typeof source.data === "string" ? base64Picture(source.data) : part;
}

/** For a part of a message that is not a tool's. */
export const withAttachment = (part: unknown): unknown => withUsualPicture(withFileAsText(part));

const noteFor = (kind: string): string => `[The tool returned ${kind}, which this model cannot read.]`;

function isReadable({ image_url: { url } }: PicturePart): boolean {
  try {
    pictureSize(pictureIn(url, ""), "");
    return true;
  } catch (error) {
    if (error instanceof TierwiseError) return false;
    throw error;
  }
}

/** A note stands in for a tool's picture that the model cannot be shown. */
export const withNotesForPictures = (messages: readonly Message[], sees: boolean): Message[] =>
  messages.map((message: Message): Message => {
    if (message.role !== "tool" || !Array.isArray(message.content)) return message;
    const pieces = piecesOf(message.content).map((piece) =>
      typeof piece === "string" || (sees && isReadable(piece)) ? piece : noteFor("a picture"),
    );
    return { ...message, content: contentOf("tool", pieces) };
  });

/**
 * For a part of a tool's result. A note stands in for one that is neither text nor a picture: the client did not choose it, and a refusal
 * would come again at every later turn.
 */
export function withNoteForMedia(given: unknown): unknown {
  const part = withAttachment(given);
  if (!isRecord(part) || typeof part.type !== "string" || pictureSchema.safeParse(part).success) return part;
  const isPdf =
    part.type === "document" && isRecord(part.source) && !["text", "content"].includes(`${part.source.type}`);
  if (!isPdf && !MEDIA.test(part.type)) return part;
  const kind = /image|screenshot/.test(part.type) ? "a picture" : "a file";
  return { type: "text", text: noteFor(kind) };
}
