import type { PageStatus } from "../api.js";

/** An expert that nothing uses must still show its tier. */
const COLDEST_OPACITY = 0.25;

/** The experts, with a row for each layer. */
export interface Grid {
  rows: number;
  columns: number;
  homes: Uint8Array;
  /** The root of the share of tokens that choose the expert, with 255 for all. */
  heat: Uint8Array;
  /** How many each tier holds. */
  counts: number[];
}

const decode = (base64: string): Uint8Array => Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));

export function toGrid(status: PageStatus): Grid {
  const [homes, heat, rows] = [decode(status.homes), decode(status.heat), status.layers.length];
  const counts = status.tiers.map(() => 0);
  for (const home of homes) counts[home]++;
  return { rows, columns: homes.length / rows, homes, heat, counts };
}

/** Draws one pixel for each expert, which the style sheet enlarges. */
export function draw(canvas: HTMLCanvasElement, { rows, columns, homes, heat }: Grid, tiers: readonly string[]): void {
  const pen = canvas.getContext("2d") as CanvasRenderingContext2D;
  const colours = tiers.map((tier): number[] => {
    // A canvas gives any opaque colour back as #rrggbb.
    pen.fillStyle = getComputedStyle(canvas).getPropertyValue(`--${tier}`);
    return [1, 3, 5].map((at) => Number.parseInt(String(pen.fillStyle).slice(at, at + 2), 16));
  });
  const [coldest, hottest] = [heat.reduce((a, b) => Math.min(a, b)), heat.reduce((a, b) => Math.max(a, b))];
  const image = new ImageData(columns, rows);
  for (let cell = 0; cell < homes.length; cell++) {
    const warmth = (heat[cell] - coldest) / (hottest - coldest || 1);
    image.data.set(colours[homes[cell]], 4 * cell);
    image.data[4 * cell + 3] = 255 * (COLDEST_OPACITY + (1 - COLDEST_OPACITY) * warmth);
  }
  pen.putImageData(image, 0, 0);
}
