// A picture's size, from its header alone. Prompts are counted and limited by it without waiting for a decoder.
import { formatBytes, TierwiseError } from "../../errors.js";

export const PICTURE_LIMITS = {
  fileBytes: 32 * 2 ** 20,
  pixels: 2 ** 28,
  side: 2 ** 15,
  /** For the kinds that a decoder must hold whole, such as a progressive JPEG. */
  wholeBytes: 128 * 2 ** 20,
};

export interface Size {
  readonly width: number;
  readonly height: number;
}

interface Header extends Size {
  /** EXIF's, from 1 to 8. */
  readonly orientation?: number;
  /** What a decoder holds of each pixel until it has read them all. It is 0 where rows come one by one. */
  readonly heldBytes: number;
}

export const damagedPicture = (name: string, why: string): TierwiseError =>
  new TierwiseError(`${name} is damaged: ${why}. Save it again, as a PNG or a JPEG.`);

const textAt = (file: Buffer, at: number, length: number): string => file.toString("latin1", at, at + length);

function orientationIn(exif: Buffer): number | undefined {
  const tiff = exif.subarray(textAt(exif, 0, 4) === "Exif" ? 6 : 0);
  const isLittle = textAt(tiff, 0, 2) === "II";
  const read = (at: number, bytes: number): number =>
    at + bytes > tiff.length ? 0 : isLittle ? tiff.readUIntLE(at, bytes) : tiff.readUIntBE(at, bytes);
  const directory = read(4, 4);
  for (let entry = 0; entry < read(directory, 2); entry++) {
    const at = directory + 2 + 12 * entry;
    if (read(at, 2) === 0x112) return read(at + 8, 2);
  }
  return undefined;
}

function pngHeader(file: Buffer): Header {
  let orientation: number | undefined;
  for (let at = 8; textAt(file, at + 4, 4) !== "IDAT"; at += 12 + file.readUInt32BE(at)) {
    if (textAt(file, at + 4, 4) === "eXIf") orientation = orientationIn(file.subarray(at + 8));
  }
  const [depth, isInterlaced] = [file[24], file[28] === 1];
  const heldBytes = isInterlaced ? 4 * Math.ceil(depth / 8) : 0;
  return { width: file.readUInt32BE(16), height: file.readUInt32BE(20), orientation, heldBytes };
}

function jpegHeader(file: Buffer): Header {
  let frame: (Header & { components: number; isProgressive: boolean }) | undefined;
  let orientation: number | undefined;
  for (let at = 2; ; ) {
    while (file.readUInt8(at) !== 0xff || file[at + 1] === 0xff) at++;
    const [marker, length] = [file[at + 1], file.readUInt16BE(at + 2)];
    const body = file.subarray(at + 4, at + 2 + length);
    if (marker === 0xe1 && textAt(body, 0, 4) === "Exif") orientation ??= orientationIn(body);
    if (marker >> 4 === 0xc && ![0xc4, 0xc8, 0xcc].includes(marker)) {
      const components = body.readUInt8(5);
      const blocks = Array.from(
        { length: components },
        (_, i: number) => (body[7 + 3 * i] >> 4) * (body[7 + 3 * i] & 15),
      );
      const heldBytes = (2 * blocks.reduce((a, b) => a + b, 0)) / Math.max(1, ...blocks);
      const size = { width: body.readUInt16BE(3), height: body.readUInt16BE(1) };
      frame ??= { ...size, heldBytes, components, isProgressive: (marker & 3) === 2 };
    }
    if (marker === 0xda && frame) {
      const hasOneScan = !frame.isProgressive && body[0] === frame.components;
      return { ...frame, orientation, heldBytes: hasOneScan ? 0 : frame.heldBytes };
    }
    at += 2 + length;
  }
}

function webpHeader(file: Buffer): Header {
  const [kind, heldBytes] = [textAt(file, 12, 4), 8];
  if (kind === "VP8 ")
    return { width: file.readUInt16LE(26) & 0x3fff, height: file.readUInt16LE(28) & 0x3fff, heldBytes };
  if (kind === "VP8L") {
    const bits = file.readUInt32LE(21);
    return { width: (bits & 0x3fff) + 1, height: ((bits >>> 14) & 0x3fff) + 1, heldBytes };
  }
  let orientation: number | undefined;
  for (let at = 12; at + 8 <= file.length; at += 8 + 2 * Math.ceil(file.readUInt32LE(at + 4) / 2)) {
    if (textAt(file, at, 4) === "EXIF") orientation ??= orientationIn(file.subarray(at + 8));
  }
  return { width: file.readUIntLE(24, 3) + 1, height: file.readUIntLE(27, 3) + 1, orientation, heldBytes };
}

const gifHeader = (file: Buffer): Header => ({
  width: file.readUInt16LE(6),
  height: file.readUInt16LE(8),
  heldBytes: 8,
});

const FORMATS = [
  { type: "image/png", start: /^\x89PNG/, read: pngHeader },
  { type: "image/jpeg", start: /^\xff\xd8\xff/, read: jpegHeader },
  { type: "image/webp", start: /^RIFF.{4}WEBP/s, read: webpHeader },
  { type: "image/gif", start: /^GIF8[79]a/, read: gifHeader },
];

const asBuffer = (file: Uint8Array): Buffer => Buffer.from(file.buffer, file.byteOffset, file.length);
const formatOf = (file: Uint8Array): (typeof FORMATS)[number] | undefined =>
  FORMATS.find(({ start }) => start.test(textAt(asBuffer(file), 0, 12)));

/** By its content, whatever it is called. Undefined for anything but the four formats. */
export const pictureType = (file: Uint8Array): string | undefined => formatOf(file)?.type;

export function checkPictureBytes(bytes: number, name: string): void {
  if (bytes <= PICTURE_LIMITS.fileBytes) return;
  const message = `${name} has ${formatBytes(bytes)}, and a picture may have ${formatBytes(PICTURE_LIMITS.fileBytes)}. Save it smaller.`;
  throw new TierwiseError(message, { code: "too_large" });
}

/** Its size once it is upright. Refuses a picture that is beyond the limits. */
export function pictureSize(file: Uint8Array, name: string): Size {
  checkPictureBytes(file.length, name);
  const format = formatOf(file);
  if (!format) throw new TierwiseError(`${name} is not a PNG, JPEG, WebP or GIF picture. Convert it to one of those.`);
  let header: Header;
  try {
    header = format.read(asBuffer(file));
  } catch (error) {
    throw error instanceof RangeError ? damagedPicture(name, "it ends inside its header") : error;
  }
  const { width, height, orientation = 1, heldBytes } = header;
  const { pixels, side, wholeBytes } = PICTURE_LIMITS;
  if (width * height === 0) throw damagedPicture(name, "it has no pixels");
  const most = Math.min(pixels, Math.floor(wholeBytes / heldBytes));
  if (width * height > most || Math.max(width, height) > side) {
    throw new TierwiseError(
      `${name} has ${width} x ${height} pixels, and one of its kind may have ${most} in all, and ${side} a side. Scale it down.`,
    );
  }
  return orientation >= 5 && orientation <= 8 ? { width: height, height: width } : { width, height };
}
