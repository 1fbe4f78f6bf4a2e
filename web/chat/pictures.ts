import type { Picture } from "./records.js";

/** Every request carries all of a chat's pictures, and a camera's would soon exceed the server's limit on a body. */
const LONGEST_SIDE_PIXELS = 1536;
const JPEG_QUALITY = 0.9;

/** Reads any picture that the browser can, and gives it upright, as a JPEG without the file's metadata. */
export async function readPicture(file: File): Promise<Picture> {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(LONGEST_SIDE_PIXELS / Math.max(bitmap.width, bitmap.height), 1);
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(bitmap.width * scale);
  canvas.height = Math.ceil(bitmap.height * scale);
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  // JPEG has no transparency, and would make it black.
  pen.fillStyle = "white";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  bitmap.close();
  return { name: file.name, url: canvas.toDataURL("image/jpeg", JPEG_QUALITY) };
}
