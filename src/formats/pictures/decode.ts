import { TierwiseError } from "../../errors.js";
import { damagedPicture, PICTURE_LIMITS, pictureSize } from "./header.js";
import { type Pixels, resample } from "./resample.js";
import type { PictureSpan } from "./views.js";

/** A picture with more pixels is shrunk by the decoder as it is read, so that it is never in memory whole. */
const MOST_DECODED_PIXELS = 2 ** 22;

type Source = Pick<PictureSpan, "file" | "name" | "view">;

async function loadSharp(): Promise<typeof import("sharp").default> {
  try {
    const { default: sharp } = await import("sharp");
    // Its cache would keep decoded pictures, outside the memory plan.
    sharp.cache(false);
    return sharp;
  } catch (cause) {
    const message =
      "Pictures need the package sharp, which cannot be loaded. Install with `npm install --include=optional`.";
    throw new TierwiseError(message, { cause, code: "load_failed" });
  }
}

/** Upright, in sRGB, and on white where it is transparent. Of an animation it gives the first frame. */
async function decode({ file, name, view }: Source): Promise<Pixels> {
  const sharp = await loadSharp();
  const { width, height } = pictureSize(file, name);
  const isLarge = width * height > MOST_DECODED_PIXELS;
  // The margin is for a GIF whose first frame is larger than its header says.
  const limitInputPixels = Math.min(Math.max(width * height, MOST_DECODED_PIXELS), PICTURE_LIMITS.pixels);
  const read = async (failOn: "warning" | "error"): Promise<Pixels> => {
    const upright = sharp(file, { autoOrient: true, failOn, limitInputPixels }).flatten({ background: "white" });
    const sized = isLarge ? upright.resize({ ...view.sizes[0], fit: "fill", kernel: view.filter }) : upright;
    const { data, info } = await sized.toColourspace("srgb").raw().toBuffer({ resolveWithObject: true });
    return { data, width: info.width, height: info.height };
  };
  try {
    // Damage within a JPEG is only a warning. So is a harmless field that some phones get wrong.
    return await read("warning").catch((error: Error) =>
      error.message.includes("Invalid SOS") ? read("error") : Promise.reject(error),
    );
  } catch (error) {
    const [reason] = (error as Error).message.trim().split("\n");
    throw damagedPicture(name, `its decoder says ${JSON.stringify(reason)}`);
  }
}

/** Gives views their pixels, before cropping. The tiles of one picture come in a row, and share the work. */
export class ViewDecoder {
  #last?: { file: Uint8Array; steps: number; pixels: Pixels };

  async pixelsOf(source: Source): Promise<Pixels> {
    const { file, view } = source;
    const known = this.#last?.file === file && this.#last.steps <= view.sizes.length ? this.#last : undefined;
    let pixels = known?.pixels ?? (await decode(source));
    for (const size of view.sizes.slice(known?.steps)) pixels = resample(pixels, size, view.filter);
    this.#last = { file, steps: view.sizes.length, pixels };
    return pixels;
  }
}
