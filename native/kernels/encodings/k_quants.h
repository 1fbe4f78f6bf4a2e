// ggml's blocks of 256 with a scale for every 16 or 32 columns. src/quant has each layout.
#pragma once

INLINE vuint two_bit_codes(block b, int first_word, int group, int k, int to) {
  return byte_fields(word(b, first_word + group / 4 * 8 + k), group % 4 * 2, 2, to);
}

INLINE void q2_k_group(block b, int group, weight_group *w) {
  vfloat d[2];
  split_halves(word(b, 20), d);
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = two_bit_codes(b, 4, group, k, 0);
  UNROLLED_FOR (int s = 0; s < 2; s++) {
    int bit = group % 2 * 16 + s * 8;
    w->scale[s] = d[0] * to_float(field(word(b, group / 2), bit, 4));
    w->offset[s] = -d[1] * to_float(field(word(b, group / 2), bit + 4, 4));
  }
}
INTEGER_ENCODING(q2_k, .name = "Q2_K", .block_values = 256, .block_bytes = 84, .codes = CODES_4_BIT, .span = 16);

INLINE vuint q3_k_codes(block b, int group, int k) {
  return two_bit_codes(b, 8, group, k, 0) | byte_fields(word(b, k), group, 1, 2);
}

INLINE void q3_k_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = q3_k_codes(b, group, k);
  int quarter = group / 2;
  vuint scales =
      byte_fields(word(b, 24 + quarter % 2), quarter / 2 * 4, 4, 0) | byte_fields(word(b, 26), quarter * 2, 2, 4);
  vfloat d = odd_half(b, 27);
  UNROLLED_FOR (int s = 0; s < 2; s++) set_scale(w, s, d * to_float(field(scales, group % 2 * 16 + s * 8, 8) - 32), 4);
}
INTEGER_ENCODING(q3_k, .name = "Q3_K", .block_values = 256, .block_bytes = 110, .codes = CODES_4_BIT, .span = 16);

// The 6-bit scale (`which` 0) or minimum (1) of a group, from the three words after the block's two halves.
INLINE vfloat six_bit_factor(block b, int group, int which) {
  vuint low = word(b, 1 + which);
  if (group < 4) return to_float(field(low, 8 * group, 6));
  return to_float(field(byte_fields(word(b, 3), 4 * which, 4, 0) | byte_fields(low, 6, 2, 4), 8 * (group - 4), 8));
}

INLINE vuint four_bit_codes(block b, int first_word, int group, int k) {
  return byte_fields(word(b, first_word + group / 2 * 8 + k), group % 2 * 4, 4, 0);
}

INLINE void paired_nibbles(block b, int first_word, int group, weight_group *w) {
  vfloat d[2];
  split_halves(word(b, 0), d);
  w->scale[0] = d[0] * six_bit_factor(b, group, 0);
  w->offset[0] = -d[1] * six_bit_factor(b, group, 1);
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = four_bit_codes(b, first_word, group, k);
}

INLINE void q4_k_group(block b, int group, weight_group *w) { paired_nibbles(b, 4, group, w); }
INTEGER_ENCODING(q4_k, .name = "Q4_K", .block_values = 256, .block_bytes = 144, .codes = CODES_4_BIT, .span = 32);

INLINE vuint q5_k_fifth_bits(block b, int group, int k) { return byte_fields(word(b, 4 + k), group, 1, 4); }

INLINE void q5_k_group(block b, int group, weight_group *w) {
  paired_nibbles(b, 12, group, w);
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] |= q5_k_fifth_bits(b, group, k);
}
INTEGER_ENCODING(q5_k, .name = "Q5_K", .block_values = 256, .block_bytes = 176, .codes = CODES_5_BIT, .span = 32,
                 .unrolled = 4);

// Three words hold four words of codes. Three lie in their bytes' low six bits. The fourth is this blend of all three,
// which takes fewer operations than masking each word's top bits apart.
INLINE vuint fourth_codes(vuint first, vuint second, vuint third) {
  return (first >> 2 ^ second >> 4 ^ third >> 6) & 0x3f3f3f3fu;
}

INLINE void q6_k_words(vuint *words) {
  for (int half = 0; half < 2; half++) {
    vuint *low = words + 16 * half, *high = words + 32 + 8 * half;
    // The four groups of a half share their stored words, so their codes go back into the same three places.
    for (int k = 0; k < 8; k++) {
      vuint c[4];
      UNROLLED_FOR (int g = 0; g < 4; g++)
        c[g] = byte_fields(low[g % 2 * 8 + k], g / 2 * 4, 4, 0) | byte_fields(high[k], 2 * g, 2, 4);
      vuint tops = c[3] ^ fourth_codes(c[0], c[1], c[2]);
      low[k] = c[0] | byte_fields(tops, 4, 2, 6);
      low[8 + k] = c[1] | byte_fields(tops, 2, 2, 6);
      high[k] = c[2] | byte_fields(tops, 0, 2, 6);
    }
  }
}

INLINE vuint q6_k_codes(block b, int group, int k) {
  int half = group / 4;
  vuint three[3] = {word(b, 16 * half + k), word(b, 16 * half + 8 + k), word(b, 32 + 8 * half + k)};
  // Where `group` is no constant, an index into `three` would take it out of the registers.
  vuint own = group % 4 == 0 ? three[0] : group % 4 == 1 ? three[1] : three[2];
  return group % 4 < 3 ? own & 0x3f3f3f3fu : fourth_codes(three[0], three[1], three[2]);
}

INLINE void q6_k_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = q6_k_codes(b, group, k);
  vfloat d = odd_half(b, 52);
  UNROLLED_FOR (int s = 0; s < 2; s++)
    set_scale(w, s, d * to_float(signed_byte(word(b, 48 + group / 2), group % 2 * 2 + s)), 32);
}
ARRANGED_ENCODING(q6_k, .name = "Q6_K", .block_values = 256, .block_bytes = 210, .codes = CODES_6_BIT, .span = 16);
