// What a vision tower is shown of a picture, and where that stands in a prompt.
import type { Size } from "./header.js";
import type { Filter } from "./resample.js";

interface CommonSight {
  /** Names the tower's weights and settings. */
  readonly identity: string;
  /** The side of the square of pixels that becomes one token. */
  readonly tokenSide: number;
  /** Of one picture. */
  readonly mostTokens: number;
}

/** How a model takes pictures: whole and in their own shape, as Qwen does, or cut into square tiles, as SmolVLM does. */
export type Sight = CommonSight &
  (
    | { readonly kind: "whole"; readonly leastPixels: number; readonly mostPixels: number }
    | { readonly kind: "tiled"; readonly tileSide: number; readonly mostTilesASide: number }
  );

/** Why a model takes no pictures, as a sentence with its remedy. */
export interface NoSight {
  readonly kind: "none";
  readonly reason: string;
}

export const NO_TOWER: NoSight = {
  kind: "none",
  reason: "This model has no vision tower that tierwise can run. Use Qwen3.5, a later Qwen, or SmolVLM.",
};

export interface Rectangle extends Size {
  readonly left: number;
  readonly top: number;
}

/** One input of the tower: the picture is resized to each of `sizes` in turn, and `crop` is taken. */
export interface View {
  readonly sizes: readonly Size[];
  readonly filter: Filter;
  readonly crop: Rectangle;
}

/** Tokens of a prompt whose embeddings come from the tower. Their ids are all alike, so only `hash` tells two apart. */
export interface SpanKey {
  readonly start: number;
  readonly tokens: number;
  /** SHA-256 of the picture, the view and the tower, in hexadecimal. */
  readonly hash: string;
}

export interface PictureSpan extends SpanKey {
  /** The picture as it was saved, and what a message calls it. */
  readonly file: Uint8Array;
  readonly name: string;
  readonly view: View;
}

export const tokensOf = ({ crop }: View, { tokenSide }: Sight): number => (crop.width * crop.height) / tokenSide ** 2;

const roundToEven = (x: number): number => (x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

const uncropped = (sizes: readonly Size[], filter: Filter): View => ({
  sizes,
  filter,
  crop: { left: 0, top: 0, ...sizes[sizes.length - 1] },
});

function wholeView({ width, height }: Size, sight: Sight & { kind: "whole" }): View {
  const { tokenSide, mostTokens } = sight;
  const mostPixels = Math.min(sight.mostPixels, mostTokens * tokenSide ** 2);
  const leastPixels = Math.min(sight.leastPixels, mostPixels);
  const inTokens = (round: (x: number) => number, scale: (side: number) => number): number[] =>
    [width, height].map((side: number): number => round(scale(side) / tokenSide));
  let grid = inTokens(roundToEven, (side) => side);
  const pixels = grid[0] * grid[1] * tokenSide ** 2;
  if (pixels > mostPixels) grid = inTokens(Math.floor, (side) => side / Math.sqrt((width * height) / mostPixels));
  else if (pixels < leastPixels) grid = inTokens(Math.ceil, (side) => side * Math.sqrt(leastPixels / (width * height)));
  let [columns, rows] = grid.map((count: number): number => Math.max(count, 1));
  // Rounding up can pass the limit, in a very thin picture or under a very low limit.
  while (columns * rows > mostTokens) {
    if (columns > rows) columns--;
    else rows--;
  }
  return uncropped([{ width: columns * tokenSide, height: rows * tokenSide }], "cubic");
}

/** The tiles in reading order, and then the whole picture as one more. */
function tiledViews({ width, height }: Size, sight: Sight & { kind: "tiled" }): View[] {
  const { tileSide, tokenSide, mostTokens, mostTilesASide } = sight;
  const tile = { width: tileSide, height: tileSide };
  const tiles = Math.min(mostTilesASide, Math.floor(Math.sqrt(mostTokens / (tileSide / tokenSide) ** 2 - 1)));
  if (!(tiles > 1)) return [uncropped([tile], "lanczos3")];
  const long = tiles * tileSide;
  const exact = Math.trunc(width >= height ? long / (width / height) : long * (width / height));
  const short = Math.max(exact + (exact % 2), 1);
  const sizes = [short, Math.ceil(short / tileSide) * tileSide].map(
    (side: number): Size => (width >= height ? { width: long, height: side } : { width: side, height: long }),
  );
  const views: View[] = [];
  for (let top = 0; top < sizes[1].height; top += tileSide) {
    for (let left = 0; left < sizes[1].width; left += tileSide)
      views.push({ sizes, filter: "lanczos3", crop: { left, top, ...tile } });
  }
  return [...views, uncropped([...sizes, tile], "lanczos3")];
}

export const viewsOf = (size: Size, sight: Sight): View[] =>
  sight.kind === "whole" ? [wholeView(size, sight)] : tiledViews(size, sight);

/** The spans that have a token from `position` up to, and not including, `end`. */
export const spansWithin = <Span extends SpanKey>(spans: readonly Span[], position: number, end: number): Span[] =>
  spans.filter(({ start, tokens }: Span): boolean => start < end && start + tokens > position);
