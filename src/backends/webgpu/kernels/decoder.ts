import type { VqCodec } from "../../../quant/vq.js";

/**
 * How shaders read one encoding. A thread decodes a quad of four rows, each in a component of a vector, and takes columns
 * in groups of 32. Beyond a row's end the weights are finite. The WGSL defines:
 *
 *   quad_count(job)              the quads of a matrix
 *   quad_rows(quad)              which rows a quad has
 *   open_quad(job, quad)         a Quad, for the next two
 *   factors(q, group, half)      a scale and an offset for 16 columns
 *   weights(q, group, k, f)      columns 4k to 4k + 3 of a group, given their factors
 *   prepare(thread)              fills workgroup memory, before a barrier
 */
export interface Decoder {
  readonly source: string;
  /** Constants that it reads as the operand `books`. */
  readonly table?: Int8Array;
  /** Set for a vector-quantised matrix, which is read by words and not by vectors. */
  readonly codec?: VqCodec;
}

export const HALVES = `
  fn low_halves(w: vec4u) -> vec4f {
    return vec4f(unpack2x16float(w.x).x, unpack2x16float(w.y).x, unpack2x16float(w.z).x, unpack2x16float(w.w).x);
  }
  fn high_halves(w: vec4u) -> vec4f {
    return vec4f(unpack2x16float(w.x).y, unpack2x16float(w.y).y, unpack2x16float(w.z).y, unpack2x16float(w.w).y);
  }`;

/** The panels of native/kernels/shared/blocks.h, in which a vector is the same word of four rows. */
const PANELS = `
  ${HALVES}
  // The vector at which a panel or a block starts, the quad within it, and a row's last word.
  struct Quad { at: u32, lane: u32, last: u32 }

  fn quad_count(job: Job) -> u32 { return ceiling(job.rows, 4); }
  fn quad_rows(quad: u32) -> vec4u { return 4 * quad + vec4u(0, 1, 2, 3); }
  fn open_quad(job: Job, quad: u32) -> Quad {
    return Quad(job.matrix + quad / 4 * job.row_bytes, quad % 4, job.row_bytes / 4 - 1);
  }

  fn word(b: Quad, i: u32) -> vec4u { return matrix_vector(b.at + 4 * i + b.lane); }
  fn word_or_last(b: Quad, i: u32) -> vec4u { return word(b, min(i, b.last)); }
  fn odd_shorts(b: Quad, words: u32) -> vec2u {
    let eight = matrix_vector(b.at + 4 * words + b.lane / 2);
    return select(eight.xy, eight.zw, b.lane % 2 == 1);
  }
  fn odd_half(b: Quad, words: u32) -> vec4f {
    let four = odd_shorts(b, words);
    return vec4f(unpack2x16float(four.x), unpack2x16float(four.y));
  }
  fn odd_bfloat(b: Quad, words: u32) -> vec4f {
    return bitcast<vec4f>((odd_shorts(b, words).xxyy << vec4u(16, 0, 16, 0)) & vec4u(0xffff0000));
  }
  fn odd_byte(b: Quad, words: u32) -> vec4u { return unpack4xU8(matrix_vector(b.at + 4 * words)[b.lane]); }

  fn down(w: vec4u, bits: u32) -> vec4u { return w >> vec4u(bits); }
  fn up(w: vec4u, bits: u32) -> vec4u { return w << vec4u(bits); }
  fn field(w: vec4u, first: u32, width: u32) -> vec4u { return down(w, first) & vec4u((1u << width) - 1); }
  fn number(w: vec4u, first: u32, width: u32) -> vec4f { return vec4f(field(w, first, width)); }
  // So many bits from the first of each byte, moved to the last argument.
  fn byte_fields(w: vec4u, first: u32, width: u32, to: u32) -> vec4u {
    return up(down(w, first) & vec4u(((1u << width) - 1) * 0x01010101), to);
  }
  fn centred(scale: vec4f, zero: f32) -> mat2x4f { return mat2x4f(scale, scale * -zero); }`;

/** A matrix whose column i is `column(i)`. */
export const columns = (column: (i: number) => string): string => `mat4x4f(${[0, 1, 2, 3].map(column)})`;

interface Parts {
  readonly factors?: string;
  readonly weights: string;
  readonly prepare?: string;
  readonly declarations?: string;
}

/** The parts see the quad as `q`. */
export const panelDecoder = ({
  factors = "return mat2x4f();",
  weights,
  prepare = "",
  declarations = "",
}: Parts): Decoder => ({
  source: `
    ${PANELS} ${declarations}
    fn prepare(thread: u32) { ${prepare} }
    fn factors(q: Quad, group: u32, half: u32) -> mat2x4f { ${factors} }
    fn weights(q: Quad, group: u32, k: u32, f: mat2x4f) -> mat4x4f { ${weights} }`,
});

/** The parts also see the block as `b`, and the group within it as `g`. */
export function blockDecoder(
  { blockValues, blockBytes }: { blockValues: number; blockBytes: number },
  parts: Parts,
): Decoder {
  const groups = blockValues / 32;
  const start = `let b = Quad(q.at + group / ${groups} * ${blockBytes}, q.lane, 0); let g = group % ${groups};`;
  return panelDecoder({ ...parts, factors: start + parts.factors, weights: start + parts.weights });
}
