// Encodings whose nibbles pick from 16 uneven levels. src/quant has each layout.
#pragma once

// Words of codes that lie `apart` are the low and the high nibbles of one stored word.
INLINE void look_up_levels(const int8_t levels[16], int apart, weight_group *w) {
#ifdef LOOKS_UP_NIBBLE_PAIRS
  UNROLLED_FOR (int k = 0; k < 8; k++)
    if (!(k & apart)) look_up_nibble_pairs(levels, &w->codes[k], &w->codes[k | apart]);
#else
  (void)apart;
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = look_up_nibbles(levels, w->codes[k]);
#endif
}

// A constant of ggml's format.
static const int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

// Where codes must be unsigned, the table has their top bits flipped. Flipping them back here cancels against the same
// in `decode_group`, so neither is compiled.
INLINE void look_up_iq4(weight_group *w) {
  uint32_t flip = UNSIGNED_CODES ? 0x80808080u : 0;
  int8_t levels[16];
  UNROLLED_FOR (int i = 0; i < 16; i++) levels[i] = (int8_t)(iq4_levels[i] ^ (int8_t)flip);
  look_up_levels(levels, 4, w);
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] ^= flip;
}

INLINE void iq4_nl_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 0, w);
  look_up_iq4(w);
  set_scale(w, 0, odd_half(b, 4), 0);
}
INTEGER_ENCODING(iq4_nl, .name = "IQ4_NL", .block_values = 32, .block_bytes = 18, .odd_bytes_first = true,
                 .codes = CODES_SIGNED, .span = 32);

INLINE void iq4_xs_group(block b, int group, weight_group *w) {
  vfloat d[2];
  split_halves(word(b, 0), d);
  split_nibbles(b, 2 + 4 * group, w);
  look_up_iq4(w);
  vint factor = field(word(b, 1), 4 * group, 4) | field(word(b, 0), 16 + 2 * group, 2) << 4;
  set_scale(w, 0, d[0] * to_float(factor - 32), 0);
}
INTEGER_ENCODING(iq4_xs, .name = "IQ4_XS", .block_values = 256, .block_bytes = 136, .codes = CODES_SIGNED, .span = 32,
                 .unrolled = 2);

// Twice the e2m1 values, plus 12.
static const int8_t mxfp4_levels[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

INLINE void scale_mxfp4(block b, int apart, weight_group *w) {
  look_up_levels(mxfp4_levels, apart, w);
  set_scale(w, 0, (vfloat)(odd_byte(b, 4) << 23) * 0.5f, 12);
}

INLINE void mxfp4_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 0, w);
  scale_mxfp4(b, 4, w);
}
INTEGER_ENCODING(mxfp4, .name = "MXFP4", .block_values = 32, .block_bytes = 17, .odd_bytes_first = true,
                 .codes = CODES_5_BIT, .span = 32);
