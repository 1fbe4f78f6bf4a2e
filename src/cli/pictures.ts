import { contentOf, type Message, type PicturePart, picturePart } from "../chat/message.js";
import { PICTURE_LIMITS, pictureSize, pictureType } from "../formats/pictures/header.js";
import { readBytes } from "../platform/files.js";

/** Refuses a file that is no picture, or one beyond the limits. */
export function readPicture(path: string): PicturePart {
  const file = readBytes(path, PICTURE_LIMITS.fileBytes);
  pictureSize(file, path);
  return picturePart(`data:${pictureType(file)};base64,${Buffer.from(file).toString("base64")}`);
}

/** The pictures come first, as models were trained to see them. */
export const question = (text: string, pictures: readonly PicturePart[]): Message => ({
  role: "user",
  content: contentOf("user", [...pictures, text]),
});
