// Resizing with the arithmetic of Pillow, which models were trained with. Another filter moves their embeddings by 1 %.
import type { Size } from "./header.js";

/** 8-bit RGB, row after row. */
export interface Pixels extends Size {
  readonly data: Uint8Array | Uint8ClampedArray;
}

const sinc = (x: number): number => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));

/** Each gives the weight of a pixel at a distance below its reach. */
const FILTERS = {
  cubic: { reach: 2, weigh: (x: number) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4)) },
  lanczos3: { reach: 3, weigh: (x: number) => sinc(x) * sinc(x / 3) },
};

export type Filter = keyof typeof FILTERS;

/** Weights are fixed-point numbers. */
const FRACTION_BITS = 22;

/** The pixels along one axis that make up pixel `index` of the result: the first of them, and a weight for each. */
function tapsOf(index: number, from: number, to: number, filter: Filter): { first: number; weights: Int32Array } {
  const { reach, weigh } = FILTERS[filter];
  const [centre, widening] = [((index + 0.5) * from) / to, Math.max(from / to, 1)];
  const first = Math.max(Math.trunc(centre - reach * widening + 0.5), 0);
  const end = Math.min(Math.trunc(centre + reach * widening + 0.5), from);
  const raw = Array.from({ length: end - first }, (_, i: number): number => {
    const distance = Math.abs(first + i + 0.5 - centre) / widening;
    return distance < reach ? weigh(distance) : 0;
  });
  const scale = 2 ** FRACTION_BITS / raw.reduce((a, b) => a + b);
  return { first, weights: Int32Array.from(raw, (weight) => weight * scale + Math.sign(weight) / 2) };
}

/** Takes `data` as [lines, from, run], and gives [lines, to, run]. */
function resampleAxis(data: Pixels["data"], from: number, to: number, run: number, filter: Filter): Pixels["data"] {
  if (from === to) return data;
  const lines = data.length / (from * run);
  const out = new Uint8ClampedArray(lines * to * run);
  const taps = Array.from({ length: to }, (_, index: number) => tapsOf(index, from, to, filter));
  for (let line = 0, written = 0; line < lines; line++) {
    for (const { first, weights } of taps) {
      for (let at = (line * from + first) * run, end = at + run; at < end; at++) {
        let sum = 1 << (FRACTION_BITS - 1);
        for (let tap = 0; tap < weights.length; tap++) sum += data[at + tap * run] * weights[tap];
        out[written++] = sum >> FRACTION_BITS;
      }
    }
  }
  return out;
}

export function resample(pixels: Pixels, { width, height }: Size, filter: Filter): Pixels {
  const narrowed = resampleAxis(pixels.data, pixels.width, width, 3, filter);
  return { width, height, data: resampleAxis(narrowed, pixels.height, height, 3 * width, filter) };
}
