import { JsonCursor } from "../../formats/tokenizer/scan.js";
import { asUtf8 } from "../../platform/files.js";
import { HttpError, invalid } from "../errors.js";

const BYTE_ORDER_MARK = Buffer.from("\uFEFF");
/** No API has a tenth as many fields. */
const MAX_FIELDS = 1024;

/**
 * The `model` of a body. A model's own thread parses the body, so this must be known first. It builds nothing else, and
 * leaves the rest of the body unchecked.
 */
export function requestedName(body: Uint8Array, fields: readonly string[] = ["model"]): string | undefined {
  const bytes = asUtf8(Buffer.from(body.buffer, body.byteOffset, body.length));
  const hasMark = BYTE_ORDER_MARK.equals(bytes.subarray(0, BYTE_ORDER_MARK.length));
  const cursor = new JsonCursor(bytes, hasMark ? BYTE_ORDER_MARK.length : 0);
  let name: string | undefined;
  let count = 0;
  try {
    for (const key of cursor.keys()) {
      if (++count > MAX_FIELDS) throw new HttpError(400, `The body has more than ${MAX_FIELDS} fields. Send fewer.`);
      if (!fields.includes(key)) cursor.skip();
      else if (cursor.isAtString) name = cursor.string() || name;
      else if (!cursor.skipNull()) throw invalid(key, "expected a string");
    }
  } catch (error) {
    throw error instanceof HttpError ? error : new HttpError(400, "The body is not a valid JSON object.");
  }
  return name;
}
