import type { Encoding } from "../../../quant/encoding.js";
import { BLOCK_ROWS, isVq } from "../../../quant/vq.js";
import { type MatrixShape, packedRowBytes } from "../../matrix.js";
import { type Region, roundUp } from "../../memory.js";
import type { Product } from "../../operands.js";
import { MAX_WORK } from "../commands.js";
import { MAX_WORKGROUPS } from "../flags.js";
import type { Launcher } from "../launcher.js";
import type { Shader } from "../shader.js";
import type { Decoder } from "./decoder.js";
import { PANEL_DECODERS } from "./encodings.js";
import { GRID_DECODERS } from "./grid-encodings.js";
import { type Jobs, type Method, methodOf } from "./methods.js";
import { JOB_FIELDS, NO_SELECTION } from "./product-shaders.js";
import { vqDecoder } from "./vq.js";

/** A workgroup has at least a panel. */
export const MAX_MATRIX_ROWS = 16 * MAX_WORKGROUPS;
const MAX_JOBS = 2048;

const decoders = new Map([...PANEL_DECODERS, ...GRID_DECODERS].map(([{ name }, decoder]) => [name, decoder]));

export function decoderOf(shape: MatrixShape): Decoder | undefined {
  const { name }: Encoding = shape.encoding;
  if (isVq(shape) && !decoders.has(name)) decoders.set(name, vqDecoder(shape.encoding.codec));
  return decoders.get(name);
}

const booksRegion = ({ matrix, input }: Product): Region =>
  isVq(matrix) && input.codebooks ? input.codebooks.entries.region : matrix.region;
const selectionRegion = ({ selection, input }: Product): Region => (selection ?? input.values).region;

/** Whether both can use one decoder and one bind group. */
const alike = (a: Product, b: Product): boolean =>
  a.matrix.region === b.matrix.region &&
  a.matrix.encoding.name === b.matrix.encoding.name &&
  a.input.values.region === b.input.values.region &&
  a.out.region === b.out.region &&
  selectionRegion(a) === selectionRegion(b) &&
  booksRegion(a) === booksRegion(b);

/** The quads of rows that a matrix's threads take. */
export const quadsOf = (shape: MatrixShape): number => roundUp(shape.rows, isVq(shape) ? BLOCK_ROWS : 4) / 4;

/** Writes the `JOB_FIELDS` of some tokens of a product. */
export function writeJob(words: Uint32Array, start: number, product: Product, first: number, tokens: number): void {
  const { matrix, input, selection, out } = product;
  const { values } = input;
  let at = start;
  words[at++] = matrix.offset / 16;
  words[at++] = matrix.rows;
  words[at++] = matrix.cols;
  words[at++] = packedRowBytes(matrix);
  words[at++] = (input.codebooks?.entries.offset ?? 0) / 4;
  words[at++] = values.offset / 4 + (selection ? 0 : first * values.stride);
  words[at++] = values.stride;
  words[at++] = values.rows;
  words[at++] = selection ? selection.offset / 4 + first : NO_SELECTION;
  words[at++] = out.offset / 4 + first * out.stride;
  words[at++] = out.stride;
  words[at] = tokens;
}

/** The region that a product's shader reads as `books`. It is to be asked for before the launch begins. */
export function booksOf(launch: Launcher, product: Product): Region {
  const table = decoderOf(product.matrix)?.table;
  return table ? launch.workspace.constants(table) : booksRegion(product);
}

/** Adds the operands that follow `jobs`, for products in the regions of `sample`. */
export const addRegions = (launch: Launcher, sample: Product, books: Region): Launcher =>
  launch
    .region(sample.matrix.region)
    .region(books)
    .region(sample.input.values.region)
    .region(selectionRegion(sample))
    .region(sample.out.region);

/** Gathers the jobs of one dispatch. */
class Batch implements Jobs {
  count = 0;
  work = 0;
  quads = 0;
  mostQuads = 0;
  mostCols = 0;
  private readonly words = new Uint32Array(MAX_JOBS * JOB_FIELDS.length);
  /** One of the products, which stands for the regions of all. */
  private sample?: Product;

  constructor(private readonly launch: Launcher) {}

  get full(): boolean {
    return this.count === MAX_JOBS || this.work >= MAX_WORK;
  }

  add(product: Product, first: number, tokens: number): void {
    const { matrix } = product;
    this.sample = product;
    writeJob(this.words, this.count++ * JOB_FIELDS.length, product, first, tokens);
    const quads = quadsOf(matrix);
    this.quads += quads;
    this.mostQuads = Math.max(this.mostQuads, quads);
    this.mostCols = Math.max(this.mostCols, matrix.cols);
    this.work += matrix.rows * matrix.cols * tokens;
  }

  begin(shader: Shader): Launcher {
    const { launch } = this;
    const { commands } = launch;
    const sample = this.sample as Product;
    const books = booksOf(launch, sample);
    const words = this.count * JOB_FIELDS.length;
    const at = commands.reserve(words);
    for (let i = 0; i < words; i++) commands.words[at + i] = this.words[i];
    return addRegions(launch.begin(shader).region(commands.inbox, at, JOB_FIELDS.length), sample, books);
  }

  run(method: Method, decoder: Decoder): void {
    try {
      if (this.count > 0) method.run(this, decoder);
    } finally {
      this.count = this.work = this.quads = this.mostQuads = this.mostCols = 0;
    }
  }
}

export function multiplier(launch: Launcher): (products: readonly Product[]) => void {
  const batch = new Batch(launch);
  const taken: boolean[] = [];
  return (products: readonly Product[]): void => {
    for (let i = 0; i < products.length; i++) taken[i] = false;
    for (let i = 0; i < products.length; i++) {
      if (taken[i]) continue;
      const sample = products[i];
      const decoder = decoderOf(sample.matrix);
      if (!decoder) throw new RangeError(`WebGPU has no ${sample.matrix.encoding.name} products.`);
      const method = methodOf(launch, sample);
      for (let j = i; j < products.length; j++) {
        const product = products[j];
        if (taken[j] || !alike(sample, product) || methodOf(launch, product) !== method) continue;
        taken[j] = true;
        for (let first = 0; first < product.out.rows; first += method.tokens) {
          batch.add(product, first, Math.min(method.tokens, product.out.rows - first));
          if (batch.full) batch.run(method, decoder);
        }
      }
      batch.run(method, decoder);
    }
  };
}
