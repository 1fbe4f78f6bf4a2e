// Prints the error and the speed of each codec on Gaussian weights, in matrices of Kimi-Linear-48B's expert size.
import { parseArgs } from "node:util";
import { chooseBackend } from "../src/backends/select.js";
import { SAMPLE_VECTORS, trainCodebooks } from "../src/convert/codebooks.js";
import { VqEncoder } from "../src/convert/vq-encoder.js";
import { encodeMatrix, normalizeRow } from "../src/convert/vq-matrix.js";
import { TierwiseError } from "../src/errors.js";
import { CELL_COLS, decodeVqRow, indexBytes, VQ3R, VQ4P, vqEncoding } from "../src/quant/vq.js";
import { Noise } from "./noise.js";
import { runScript } from "./script.js";

const [ROWS, COLS] = [1024, 2304];
const ROUNDS = 5;

function gaussianRows(noise: Noise, rows: number): Float32Array[] {
  const row = (): Float32Array => Float32Array.from({ length: COLS }, (): number => 0.02 * noise.normal());
  return Array.from({ length: rows }, row);
}

function sampleOf(rows: readonly Float32Array[]): Float32Array {
  const sample = new Float32Array(rows.length * COLS);
  for (const [index, row] of rows.entries()) {
    normalizeRow(row);
    sample.set(row, index * COLS);
  }
  return sample;
}

function seconds(work: () => unknown): number {
  const began = performance.now();
  work();
  return (performance.now() - began) / 1000;
}

/** The error is that of a matrix which the codebooks were not trained on. */
function measure(encoder: VqEncoder, sample: Float32Array, weights: readonly Float32Array[]): string {
  const encoding = vqEncoding(encoder.codec, (): Float32Array => trainCodebooks(encoder, sample));
  const shape = { encoding, rows: ROWS, cols: COLS };
  const place = { at: 0, scalesAt: indexBytes(shape) };
  const data = new DataView(new ArrayBuffer(place.scalesAt + 2 * ROWS));
  const training = seconds(encoding.books);
  const encode = (): void => encodeMatrix(encoder, shape, (row, out) => out.set(weights[row]), data, place);
  const times = Array.from({ length: ROUNDS }, (): number => seconds(encode)).sort((a, b) => a - b);

  const decoded = new Float32Array(COLS);
  let [errorSquares, squares] = [0, 0];
  for (const [index, row] of weights.entries()) {
    decodeVqRow(shape, data, place, index, decoded);
    errorSquares += row.reduce((sum, value, i): number => sum + (value - decoded[i]) ** 2, 0);
    squares += row.reduce((sum, value): number => sum + value ** 2, 0);
  }
  const error = (100 * Math.sqrt(errorSquares / squares)).toFixed(2);
  const speed = ((ROWS * COLS) / times[ROUNDS >> 1] / 1e6).toFixed(1);
  return `| ${encoding.name} | ${error} % | ${speed} M weights/s | ${training.toFixed(2)} s |`;
}

await runScript((): void => {
  const { values } = parseArgs({ options: { backend: { type: "string" }, threads: { type: "string", default: "1" } } });
  const choice = chooseBackend(values.backend);
  const threads = Number(values.threads);
  if (!(Number.isInteger(threads) && threads >= 1 && threads <= choice.maxThreads)) {
    throw new TierwiseError(`--threads must be from 1 to ${choice.maxThreads}.`);
  }
  const noise = new Noise();
  const sample = sampleOf(gaussianRows(noise, Math.floor((SAMPLE_VECTORS * CELL_COLS) / COLS)));
  const weights = gaussianRows(noise, ROWS);
  const backend = choice.start(threads, threads);
  console.log(
    `${choice.name}, --threads ${threads}\n\n| Codec | Error | Encoding | Training |\n| --- | --- | --- | --- |`,
  );
  for (const codec of [VQ3R, VQ4P]) {
    const encoder = new VqEncoder(backend, codec);
    console.log(measure(encoder, sample, weights));
    encoder.free();
  }
  backend.close();
});
