// The layouts are those of native/kernels/encodings.
import type { Encoding } from "../../../quant/encoding.js";
import { ENCODINGS as E } from "../../../quant/encodings.js";
import { IQ4_LEVELS } from "../../../quant/iq4-nl.js";
import { MXFP4_LEVELS } from "../../../quant/mxfp4.js";
import { blockDecoder, columns, type Decoder, panelDecoder } from "./decoder.js";

type Entry = [Encoding, Decoder];

/**
 * weight = scale x code + offset, where `codes` has a column in the low `bits` of each byte. A code is placed in the
 * fraction of the float 2^bits, since cards convert integers at a fraction of their speed.
 */
function linear(encoding: Encoding, bits: number, codes: string, factors: string, before = ""): Entry {
  const place = 23 - bits;
  const moved = (i: number): string =>
    8 * i < place ? `up(codes, ${place - 8 * i})` : `down(codes, ${8 * i - place})`;
  const raised = (i: number): string =>
    `bitcast<vec4f>((${moved(i)} & vec4u(${(2 ** bits - 1) << place})) | vec4u(${(127 + bits) << 23}))`;
  const decoder = blockDecoder(encoding, {
    factors: `${before} let f = ${factors}; return mat2x4f(f[0], f[1] - ${2 ** bits} * f[0]);`,
    weights: `let codes = ${codes}; return ${columns((i) => `fma(${raised(i)}, f[0], f[1])`)};`,
  });
  return [encoding, decoder];
}

/** weight = scale x the level that a nibble picks. */
function levelled(encoding: Encoding, levels: Int8Array, codes: string, scale: string): Entry {
  const decoder = blockDecoder(encoding, {
    declarations: `
      var<workgroup> levels: array<f32, 16>;
      fn level(n: vec4u) -> vec4f { return vec4f(levels[n.x], levels[n.y], levels[n.z], levels[n.w]); }`,
    prepare: `if (thread < 16) { levels[thread] = array<f32, 16>(${levels.join()})[thread]; }`,
    factors: `return centred(${scale}, 0);`,
    weights: `let codes = ${codes}; return ${columns((i) => `level(field(codes, ${8 * i}, 4)) * f[0]`)};`,
  });
  return [encoding, decoder];
}

/** Each word has two columns. */
const pairs = (low: string, high: string): Decoder =>
  panelDecoder({
    declarations: `fn pair(w: vec4u) -> mat2x4f { return mat2x4f(${low}, ${high}); }`,
    weights: `
      let first = pair(word_or_last(q, 16 * group + 2 * k));
      let second = pair(word_or_last(q, 16 * group + 2 * k + 1));
      return mat4x4f(first[0], first[1], second[0], second[1]);`,
  });

/** An e4m3 value is 256 times the float16 that has its bits. */
const fp8Weights = (codes: string, scale: string): string => `
  let odd = ${codes};
  let even = up(odd, 8);
  let unit = bitcast<vec4f>(${scale}) * 256;
  let evens = (even & vec4u(0x80008000)) | (down(even, 1) & vec4u(0x3f803f80));
  let odds = (odd & vec4u(0x80008000)) | (down(odd, 1) & vec4u(0x3f803f80));
  return mat4x4f(low_halves(evens) * unit, low_halves(odds) * unit, high_halves(evens) * unit, high_halves(odds) * unit);`;

const fp8 = (encoding: Encoding): Entry => [
  encoding,
  blockDecoder(encoding, { factors: "return mat2x4f();", weights: fp8Weights("word(b, 1 + 8 * g + k)", "word(b, 0)") }),
];

const splitNibbles = (first: string | number): string => `down(word(b, ${first} + k % 4), k / 4 * 4)`;
const ARRANGED_NIBBLES = "down(word(b, 4 * g + k / 2), k % 2 * 4)";
const withFifthBits = (nibbles: string, bits: string): string => `byte_fields(${nibbles}, 0, 4, 0) | ${bits}`;
const SIGNED_BYTES = "word(b, 8 * g + k) ^ vec4u(0x80808080)";
const SCALE_AND_MINIMUM = "mat2x4f(low_halves(word(b, 0)), high_halves(word(b, 0)))";
const MXFP4_SCALE = "bitcast<vec4f>(up(odd_byte(b, 4), 23)) * 0.5";

const ggmlNvfp4Codes = (first: string): string =>
  `down(word(b, ${first} + 1 + g % 2 * 4 + k / 4 * 2 + k % 2), k % 4 / 2 * 4)`;
/** Half of an e4m3 value, since the levels are doubled. */
const nvfp4Scale = (word: string): string =>
  `low_halves(up(field(word(b, ${word}), g % 2 * 8 + half * 16, 7), 7)) * 128`;
const FIRST_FLOAT = "bitcast<vec4f>(word(b, 0))";

const twoBits = (first: number): string => `byte_fields(word(b, ${first} + g / 4 * 8 + k), g % 4 * 2, 2, 0)`;
const pairedNibbles = (first: number): string => `down(word(b, ${first} + g / 2 * 8 + k), g % 2 * 4)`;
const sixBits = (which: number): string => `number(select(
  byte_fields(word(b, 3), ${4 * which}, 4, 0) | byte_fields(word(b, ${1 + which}), 6, 2, 4),
  word(b, ${1 + which}),
  g < 4), g % 4 * 8, 6)`;
const SIX_BIT_FACTORS = `mat2x4f(low_halves(word(b, 0)) * ${sixBits(0)}, -high_halves(word(b, 0)) * ${sixBits(1)})`;

export const PANEL_DECODERS: readonly Entry[] = [
  [
    E.F32,
    panelDecoder({
      weights: `return ${columns((i) => `bitcast<vec4f>(word_or_last(q, 32 * group + 4 * k + ${i}))`)};`,
    }),
  ],
  [E.F16, pairs("low_halves(w)", "high_halves(w)")],
  [E.BF16, pairs("bitcast<vec4f>(up(w, 16))", "bitcast<vec4f>(w & vec4u(0xffff0000))")],
  fp8(E.FP8_128),
  fp8(E.FP8_32),
  [
    E.FP8_4,
    panelDecoder({
      weights: `let at = min(16 * group + 2 * k, q.last - 1); ${fp8Weights("word(q, at + 1)", "word(q, at)")}`,
    }),
  ],

  linear(E.Q8_0, 8, SIGNED_BYTES, "centred(odd_half(b, 8), 128)"),
  linear(E.Q4_0, 4, splitNibbles(0), "centred(odd_half(b, 4), 8)"),
  linear(E.Q4_1, 4, splitNibbles(1), SCALE_AND_MINIMUM),
  linear(E.Q5_0, 5, withFifthBits(splitNibbles(1), "byte_fields(word(b, 0), k, 1, 4)"), "centred(odd_half(b, 5), 16)"),
  linear(E.Q5_1, 5, withFifthBits(splitNibbles(2), "byte_fields(word(b, 1), k, 1, 4)"), SCALE_AND_MINIMUM),
  linear(E.Q2_0, 2, "down(word(b, 2 * g + k / 4), k % 4 * 2)", "centred(odd_half(b, 4), 1)"),
  linear(E.Q1_0, 1, "down(word(b, g), k)", "centred(odd_half(b, 4) * 2, 0.5)"),

  linear(
    E.Q2_K,
    2,
    twoBits(4),
    "mat2x4f(low_halves(word(b, 20)) * number(both, 0, 4), -high_halves(word(b, 20)) * number(both, 4, 4))",
    "let both = down(word(b, g / 2), g % 2 * 16 + half * 8);",
  ),
  linear(
    E.Q3_K,
    3,
    `${twoBits(8)} | byte_fields(word(b, k), g, 1, 2)`,
    "centred(odd_half(b, 27) * (number(scales, g % 2 * 16 + half * 8, 8) - 32), 4)",
    "let scales = byte_fields(word(b, 24 + g / 2 % 2), g / 4 * 4, 4, 0) | byte_fields(word(b, 26), g / 2 * 2, 2, 4);",
  ),
  linear(E.Q4_K, 4, pairedNibbles(4), SIX_BIT_FACTORS),
  linear(E.Q5_K, 5, withFifthBits(pairedNibbles(12), "byte_fields(word(b, 4 + k), g, 1, 4)"), SIX_BIT_FACTORS),
  linear(
    E.Q6_K,
    6,
    `select(
      select(word(b, g / 4 * 16 + k), word(b, g / 4 * 16 + 8 + k), g % 4 == 1),
      select(
        word(b, 32 + g / 4 * 8 + k),
        down(word(b, g / 4 * 16 + k), 2) ^ down(word(b, g / 4 * 16 + 8 + k), 4) ^ down(word(b, 32 + g / 4 * 8 + k), 6),
        g % 4 == 3),
      g % 4 >= 2)`,
    "centred(odd_half(b, 52) * (number(word(b, 48 + g / 2) ^ vec4u(0x80808080), g % 2 * 16 + half * 8, 8) - 128), 32)",
  ),

  levelled(E.IQ4_NL, IQ4_LEVELS, splitNibbles(0), "odd_half(b, 4)"),
  levelled(
    E.IQ4_XS,
    IQ4_LEVELS,
    splitNibbles("2 + 4 * g"),
    "low_halves(word(b, 0)) * (number(word(b, 1), 4 * g, 4) + 16 * number(word(b, 0), 16 + 2 * g, 2) - 32)",
  ),
  levelled(E.MXFP4, MXFP4_LEVELS, splitNibbles(0), MXFP4_SCALE),
  levelled(E.MXFP4_PAIRS, MXFP4_LEVELS, ARRANGED_NIBBLES, MXFP4_SCALE),
  levelled(E.NVFP4, MXFP4_LEVELS, ggmlNvfp4Codes("0"), nvfp4Scale("0")),
  levelled(
    E.NVFP4_SCALED,
    MXFP4_LEVELS,
    ggmlNvfp4Codes("1 + g / 2 * 9"),
    `${nvfp4Scale("1 + g / 2 * 9")} * ${FIRST_FLOAT}`,
  ),
  levelled(
    E.NVFP4_PAIRS,
    MXFP4_LEVELS,
    "down(word(b, 3 + 4 * g + k / 2), k % 2 * 4)",
    `${nvfp4Scale("1 + g / 2")} * ${FIRST_FLOAT}`,
  ),

  linear(E.INT4_BF16, 4, ARRANGED_NIBBLES, "centred(odd_bfloat(b, 4), 8)"),
  linear(E.INT4_F16, 4, ARRANGED_NIBBLES, "centred(odd_half(b, 4), 8)"),
  linear(E.INT4_F32, 4, "down(word(b, 1 + k / 2), k % 2 * 4)", `centred(${FIRST_FLOAT}, 8)`),

  linear(E.Q8G, 8, SIGNED_BYTES, "centred(odd_half(b, 32), 128)"),
  linear(E.Q4G, 4, ARRANGED_NIBBLES, "centred(odd_half(b, 16), 8)"),
  linear(
    E.Q3G,
    3,
    `select(
      down(word(b, 3 * g + min(k / 2, 2)), k % 2 * 3),
      byte_fields(word(b, 3 * g + k % 2), 6, 2, 0) | byte_fields(word(b, 3 * g + 2), 6 + k % 2, 1, 2),
      k >= 6)`,
    "centred(odd_half(b, 12), 4)",
  ),
];
