// ggml's blocks of 32. src/quant has each layout.
#pragma once

// 16 bytes whose low nibbles are the first 16 columns and whose high nibbles are the rest.
INLINE void split_nibbles(block b, int first_word, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = byte_fields(word(b, first_word + k % 4), k / 4 * 4, 4, 0);
}

// `bits` has each column's fifth bit, as `arrange_bits` leaves them.
INLINE void add_fifth_bits(vuint bits, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] |= byte_fields(bits, k, 1, 4);
}

INLINE void set_scale_and_minimum(vuint halves, weight_group *w) {
  vfloat pair[2];
  split_halves(halves, pair);
  w->scale[0] = pair[0];
  w->offset[0] = pair[1];
}

INLINE void q8_0_group(block b, int group, weight_group *w) {
  (void)group;
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = word(b, k);
  set_scale(w, 0, odd_half(b, 8), 0);
}
INTEGER_ENCODING(q8_0, .name = "Q8_0", .block_values = 32, .block_bytes = 34, .odd_bytes_first = true,
                 .codes = CODES_SIGNED, .span = 32);

INLINE void q4_0_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 0, w);
  set_scale(w, 0, odd_half(b, 4), 8);
}
INTEGER_ENCODING(q4_0, .name = "Q4_0", .block_values = 32, .block_bytes = 18, .odd_bytes_first = true,
                 .codes = CODES_4_BIT, .span = 32);

INLINE void q4_1_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 1, w);
  set_scale_and_minimum(word(b, 0), w);
}
INTEGER_ENCODING(q4_1, .name = "Q4_1", .block_values = 32, .block_bytes = 20, .codes = CODES_4_BIT, .span = 32);

INLINE void q5_0_words(vuint *words) { words[0] = arrange_bits(words[0]); }

INLINE void q5_0_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 1, w);
  add_fifth_bits(word(b, 0), w);
  set_scale(w, 0, odd_half(b, 5), 16);
}
ARRANGED_ENCODING(q5_0, .name = "Q5_0", .block_values = 32, .block_bytes = 22, .odd_bytes_first = true,
                  .codes = CODES_5_BIT, .span = 32);

INLINE void q5_1_words(vuint *words) { words[1] = arrange_bits(words[1]); }

INLINE void q5_1_group(block b, int group, weight_group *w) {
  (void)group;
  split_nibbles(b, 2, w);
  add_fifth_bits(word(b, 1), w);
  set_scale_and_minimum(word(b, 0), w);
}
ARRANGED_ENCODING(q5_1, .name = "Q5_1", .block_values = 32, .block_bytes = 24, .codes = CODES_5_BIT, .span = 32);
