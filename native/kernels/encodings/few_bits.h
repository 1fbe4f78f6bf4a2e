// ggml's codes of one and two bits, with one scale for a block. src/quant has each layout.
#pragma once

// Moves code 4k + i of a word to the k-th pair of bits in byte i.
INLINE void q2_0_words(vuint *words) {
  UNROLLED_FOR (int i = 0; i < 4; i++) words[i] = swap_index_bits(swap_index_bits(words[i], 1, 3), 2, 4);
}

INLINE void q2_0_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = byte_fields(word(b, 2 * group + k / 4), k % 4 * 2, 2, 0);
  set_scale(w, 0, odd_half(b, 4), 1);
}

// AVX2 without VNNI has a kernel of its own for one token.
#ifdef HAS_WORD_TILES
#include "../avx2/two_bits.h"
#define integer_one_token two_bit_one_token
#endif
ARRANGED_ENCODING(q2_0, .name = "Q2_0", .block_values = 64, .block_bytes = 18, .odd_bytes_first = true,
                  .codes = CODES_4_BIT, .span = 32);
#undef integer_one_token

INLINE void q1_0_words(vuint *words) {
  UNROLLED_FOR (int i = 0; i < 4; i++) words[i] = arrange_bits(words[i]);
}

INLINE void q1_0_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = byte_fields(word(b, group), k, 1, 0);
  set_scale(w, 0, odd_half(b, 4) * 2.0f, 0.5f);
}
ARRANGED_ENCODING(q1_0, .name = "Q1_0", .block_values = 128, .block_bytes = 18, .odd_bytes_first = true,
                  .codes = CODES_4_BIT, .span = 32);
