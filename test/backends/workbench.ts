import { existsSync, readFileSync } from "node:fs";
import { dot } from "../../src/backends/baseline/functions.js";
import { packedBytes, placeMatrix, storedRowBytes } from "../../src/backends/matrix.js";
import { bytesAt, Region, roundUp } from "../../src/backends/memory.js";
import { quantizedWords } from "../../src/backends/operands.js";
import { Tensor } from "../../src/backends/tensor.js";
import { seededRandom } from "../../src/engine/sampling/random.js";
import { ENCODINGS } from "../../src/quant/encodings.js";
import { noiseBlocks } from "../../src/quant/noise.js";
import { fixture } from "../support/files.js";
import { relativeError } from "../support/numbers.js";

/** What float32 sums in another order, and polynomials in place of `Math`, may cost. */
export const FLOAT_BOUND = 1e-5;

const MEMORY_BYTES = 48 << 20;
const GUARD_BYTES = 128;
/** A NaN at every width, so a kernel that uses what lies between or beyond its inputs shows it in its result. */
const POISON = 0xff;

function blocksOf(encoding, stored) {
  const weights = new Float32Array(encoding.blockValues);
  return Array.from({ length: stored.length / encoding.blockBytes }, (_, i) => {
    encoding.decodeBlock(new DataView(stored.buffer), i * encoding.blockBytes, weights, 0);
    return {
      bytes: stored.subarray(i * encoding.blockBytes, (i + 1) * encoding.blockBytes),
      squares: dot(weights, weights),
    };
  });
}

/** Blocks to build matrices from. An encoding joins the suite by having a file in test/fixtures/quant. */
const BLOCKS = new Map(
  Object.values(ENCODINGS)
    .map((encoding) => [encoding, fixture("quant", encoding === ENCODINGS.F32 ? "F16.f32" : `${encoding.name}.bin`)])
    .filter(([, path]) => existsSync(path))
    .map(([encoding, path]) => [encoding, blocksOf(encoding, new Uint8Array(readFileSync(path)))]),
);
export const WEIGHT_ENCODINGS = [...BLOCKS.keys()];

/** Encodings that ggml lacks have no such file, and are filled with noise. */
function blocksFor(encoding) {
  if (!BLOCKS.has(encoding)) {
    BLOCKS.set(encoding, blocksOf(encoding, new Uint8Array(Buffer.concat(noiseBlocks(encoding, 64, seededRandom(1))))));
  }
  return BLOCKS.get(encoding);
}

/**
 * Makes a kernel's arguments from a seed, so that every backend gets the same. It keeps a copy of what it wrote, to
 * notice a kernel that writes anywhere but in the places that were made for it.
 */
export class Workbench {
  constructor(choice, threads, memoryBytes = MEMORY_BYTES) {
    this.name = `${choice.name} on ${threads} threads`;
    this.backend = choice.start(threads, threads);
    this.kernels = this.backend.kernels;
    this.region = new Region(memoryBytes).allocate(this.backend);
    this.untouched = new Uint8Array(memoryBytes);
    this.begin(0);
    // A backend in another process has to be sent the memory that is in use.
    this.backend.follow?.(this);
  }

  begin(seed) {
    this.random = seededRandom(seed);
    this.usedBytes = 0;
    this.writable = [];
    this.results = [];
  }

  /** Runs a case, and gives the numbers of its outputs. */
  run(kernelCase, seed) {
    this.begin(seed);
    kernelCase(this);
    return this.outputs(seed);
  }

  outputs(seed) {
    const memory = this.region.views.bytes.subarray(0, this.usedBytes);
    for (const [offset, bytes] of this.writable) this.untouched.set(memory.subarray(offset, offset + bytes), offset);
    if (Buffer.compare(memory, this.untouched.subarray(0, this.usedBytes)) !== 0) {
      throw new Error(`${this.name} wrote outside its outputs, with seed ${seed}`);
    }
    return this.results.map(({ x, usualLength, read = valuesOf }) => ({ values: read(x), usualLength }));
  }

  /** Where a pass would wait for a card. */
  pause() {}

  close() {
    this.region.free();
    this.backend.close();
  }

  int(least, most) {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  /** From 1 to `most`, with small sizes as likely as large ones. */
  size(most) {
    return Math.floor((most + 1) ** this.random());
  }

  pick(...choices) {
    return choices[this.int(0, choices.length - 1)];
  }

  /** Poisoned memory that no kernel may write. */
  reserve(bytes) {
    const [start, end] = [this.usedBytes, this.usedBytes + roundUp(bytes, 64) + 2 * GUARD_BYTES];
    bytesAt({ region: this.region, offset: start }, end - start).fill(POISON);
    this.untouched.fill(POISON, start, end);
    this.usedBytes = end;
    return { region: this.region, offset: start + GUARD_BYTES };
  }

  /** Memory that kernels may write, in a form of their own that is not compared. */
  scratch(bytes) {
    const span = this.reserve(bytes);
    this.writable.push([span.offset, bytes]);
    return span;
  }

  put(offset, values) {
    const bytes = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
    this.region.views.bytes.set(bytes, offset);
    this.untouched.set(bytes, offset);
  }

  /** Half of all tensors are some columns of a wider one, and so neither aligned nor without gaps. */
  blank(rows, cols) {
    const [before, after] = this.pick([0, 0], [this.int(0, 5), this.int(1, 5)]);
    const stride = before + cols + after;
    return Tensor.at(this.reserve(rows * stride * 4), rows, stride).sliceColumns(before, cols);
  }

  input(rows, cols, least = -2, most = 2) {
    const x = this.blank(rows, cols);
    const values = new Float32Array(cols);
    for (let row = 0; row < rows; row++) {
      for (let i = 0; i < cols; i++) values[i] = least + this.random() * (most - least);
      this.put(x.offset + row * x.stride * 4, values);
    }
    return x;
  }

  indices(count, limit) {
    const out = this.blank(1, count);
    this.put(
      out.offset,
      Int32Array.from({ length: count }, () => this.int(0, limit - 1)),
    );
    return out;
  }

  /** Makes a tensor one of the case's outputs. Its error is measured against `usualLength`, or else its own length. */
  updated(x, usualLength) {
    for (let row = 0; row < x.rows; row++) this.writable.push([x.offset + row * x.stride * 4, x.cols * 4]);
    this.results.push({ x, usualLength });
    return x;
  }

  /** An output that holds no floats, such as indices. It is compared as 16-bit whole numbers. */
  bits(x) {
    this.updated(x);
    this.results.at(-1).read = () => Float32Array.from(new Uint16Array(valuesOf(x).buffer));
    return x;
  }

  output(rows, cols, usualLength) {
    return this.updated(this.blank(rows, cols), usualLength);
  }

  /** An output of x's shape, which half the time is x itself. */
  outputLike(x) {
    return this.pick(true, false) ? this.updated(x) : this.output(x.rows, x.cols);
  }

  /** Random blocks, packed from rows that lie at any address and distance. `length` is the weights' L2 norm. */
  matrix(encoding, rows, cols) {
    const shape = { encoding, rows, cols };
    const [blocks, { blockBytes }, rowBytes] = [blocksFor(encoding), encoding, storedRowBytes(shape)];
    const [skew, rowStride] = [this.int(0, 7), rowBytes + this.pick(0, this.int(1, 9))];
    const offset = this.reserve(skew + rows * rowStride).offset + skew;
    const stored = new Uint8Array(rowBytes);
    let squares = 0;
    for (let row = 0; row < rows; row++) {
      for (let at = 0; at < rowBytes; at += blockBytes) {
        const block = blocks[this.int(0, blocks.length - 1)];
        stored.set(block.bytes, at);
        squares += block.squares;
      }
      this.put(offset + row * rowStride, stored);
    }
    const matrix = placeMatrix(shape, this.scratch(packedBytes(shape)));
    this.kernels.pack({ region: this.region, offset }, rowStride, matrix);
    return { ...matrix, length: Math.sqrt(squares) };
  }

  operand(values, planes) {
    if (planes === 0) return { values, planes };
    const words = quantizedWords(values.cols, planes);
    const quantized = Tensor.at(this.scratch(values.rows * words * 4), values.rows, words);
    this.kernels.quantize(values, planes, quantized);
    return { values, planes, quantized };
  }
}

function valuesOf(x) {
  const values = new Float32Array(x.rows * x.cols);
  for (let row = 0; row < x.rows; row++) values.set(x.floats(row), row * x.cols);
  return values;
}

/** The relative L2 error of an output, given what a run on the baseline gave for it. */
export function errorOf(actual, { values, usualLength }) {
  const error = relativeError(actual, values);
  return usualLength ? (error * Math.sqrt(dot(values, values))) / usualLength : error;
}
