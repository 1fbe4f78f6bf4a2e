import sharp from "sharp";
import { expect, test } from "vitest";
import { ViewDecoder } from "../../src/formats/pictures/decode.js";
import { pictureSize } from "../../src/formats/pictures/header.js";
import { tokensOf, viewsOf } from "../../src/formats/pictures/views.js";
import { EXACT } from "./support.js";

const WHOLE = { kind: "whole", tokenSide: 32, mostTokens: 2048, leastPixels: 1024, mostPixels: 2 ** 24 };
const TILED = { kind: "tiled", tokenSide: 64, mostTokens: 2048, tileSide: 512, mostTilesASide: 4 };

const decoded = (file) =>
  new ViewDecoder().pixelsOf({ file, name: "It", view: viewsOf(pictureSize(file, "It"), WHOLE)[0] });

/** Dark on the left and light on the right. */
function halves(width = 64, height = 32, light = [200, 200, 200]) {
  const row = Buffer.from(Array.from({ length: width }, (_, x) => (x < width / 2 ? light.map(() => 0) : light)).flat());
  return sharp(Buffer.concat(Array(height).fill(row)), { raw: { width, height, channels: light.length } });
}

function expectEnds({ data, width, height }, first, last, tolerance = 3) {
  expect(data.length).toBe(3 * width * height);
  for (const value of data.subarray(0, 3)) expect(Math.abs(value - first)).toBeLessThanOrEqual(tolerance);
  for (const value of data.subarray(-3)) expect(Math.abs(value - last)).toBeLessThanOrEqual(tolerance);
}

test.each([
  ["an interlaced PNG", halves().png({ progressive: true })],
  ["a PNG with a palette", halves().png({ palette: true })],
  ["a PNG of 16 bits", halves().toColourspace("rgb16").png()],
  ["a grey PNG", halves().toColourspace("b-w").png()],
  ["a grey PNG of 16 bits", halves().toColourspace("grey16").png()],
  ["a JPEG", halves().jpeg()],
  ["a progressive JPEG", halves().jpeg({ progressive: true })],
  ["a CMYK JPEG", halves().toColourspace("cmyk").jpeg(), 40],
  ["a WebP", halves().webp()],
  ["a lossless WebP", halves().webp({ lossless: true })],
  ["a GIF", halves().gif()],
])("%s gives its pixels as RGB", async (_, picture, tolerance = 3) => {
  const pixels = await decoded(await picture.toBuffer());
  expect(pixels).toMatchObject({ width: 64, height: 32 });
  expectEnds(pixels, 0, 200, tolerance);
});

test.each(["png", "webp", "gif"])("what is transparent in a %s is white", async (format) => {
  expectEnds(await decoded(await halves(64, 32, [90, 90, 90, 255]).toFormat(format).toBuffer()), 255, 90);
});

test.each(["png", "jpeg", "webp"])("a %s is turned as its EXIF says", async (format) => {
  const pixels = await decoded(await halves().withMetadata({ orientation: 8 }).toFormat(format).toBuffer());
  expect(pixels).toMatchObject({ width: 32, height: 64 });
  expectEnds(pixels, 200, 0);
});

test("a phone's photograph is turned, and scaled to the limit", async () => {
  const pixels = await decoded(
    await halves(4032, 3024).withMetadata({ orientation: 8 }).jpeg({ optimiseCoding: false }).toBuffer(),
  );
  expect(pixels).toMatchObject({ width: 39 * 32, height: 52 * 32 });
  expectEnds(pixels, 200, 0);
});

test("no shape passes the limit on tokens", () => {
  const tokens = (width, height, sight) =>
    viewsOf({ width, height }, sight).reduce((sum, view) => sum + tokensOf(view, sight), 0);
  expect([tokens(1920, 1080, WHOLE), tokens(80, 112, WHOLE)]).toEqual([60 * 34, 2 * 4]);
  expect([2048, 1000, 64].map((mostTokens) => tokens(700, 300, { ...TILED, mostTokens }))).toEqual([
    9 * 64,
    7 * 64,
    64,
  ]);
  for (const [width, height] of [
    [1, 1],
    [32768, 1],
    [3, 30000],
    [999, 1001],
  ]) {
    for (const sight of [{ ...WHOLE, mostTokens: 1 }, { ...WHOLE, mostTokens: 7, leastPixels: 65536 }, WHOLE, TILED]) {
      expect(tokens(width, height, sight)).toBeGreaterThan(0);
      expect(tokens(width, height, sight)).toBeLessThanOrEqual(sight.mostTokens);
    }
  }
});

test("a picture that is too large, or of another format, is refused from its header", () => {
  const huge = Buffer.from(EXACT);
  for (const at of [16, 20]) huge.writeUInt32BE(32000, at);
  expect(() => pictureSize(huge, "It")).toThrow(/32000 x 32000 pixels.*Scale it down/);
  expect(() => pictureSize(Buffer.concat([EXACT], 2 ** 25 + 1), "It")).toThrow(/may have 32.0 MiB/);
  expect(() => pictureSize(Buffer.from("<svg/>"), "It")).toThrow(/not a PNG, JPEG, WebP or GIF/);
});

test.each(["png", "jpeg", "webp", "gif"])("a %s that is cut short is refused", async (format) => {
  const file = await sharp(EXACT).toFormat(format).toBuffer();
  for (const length of [9, 22, file.length >> 1])
    await expect(async () => decoded(file.subarray(0, length))).rejects.toThrow(/^It is (damaged|not a PNG)/);
});
