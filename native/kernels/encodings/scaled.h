// Integer codes in the order of their columns, whose files keep the scales apart. src/quant/scaled.ts has each layout.
#pragma once

// Leaves a word's first four nibbles in its bytes' low halves, and the other four in the high ones.
INLINE void arrange_nibbles(vuint *words, int count) {
  UNROLLED_FOR (int i = 0; i < count; i++) words[i] = swap_index_bits(swap_index_bits(words[i], 3, 4), 2, 3);
}

INLINE void arranged_nibbles(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = byte_fields(word(b, 4 * group + k / 2), k % 2 * 4, 4, 0);
}

INLINE void mxfp4_pairs_words(vuint *words) { arrange_nibbles(words, 4); }
INLINE void mxfp4_pairs_group(block b, int group, weight_group *w) {
  arranged_nibbles(b, group, w);
  scale_mxfp4(b, 1, w);
}
ARRANGED_ENCODING(mxfp4_pairs, .name = "MXFP4_PAIRS", .block_values = 32, .block_bytes = 17, .scale_bytes = 1,
                  .odd_bytes_first = true, .codes = CODES_7_BIT, .span = 32);

INLINE void q8g_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = word(b, 8 * group + k);
  set_scale(w, 0, odd_half(b, 32), 0);
}
INTEGER_ENCODING(q8g, .name = "Q8G", .block_values = 128, .block_bytes = 130, .scale_bytes = 2, .odd_bytes_first = true,
                 .codes = CODES_SIGNED, .span = 32);

INLINE void q4g_words(vuint *words) { arrange_nibbles(words, 16); }
INLINE void q4g_group(block b, int group, weight_group *w) {
  arranged_nibbles(b, group, w);
  set_scale(w, 0, odd_half(b, 16), 8);
}
ARRANGED_ENCODING(q4g, .name = "Q4G", .block_values = 128, .block_bytes = 66, .scale_bytes = 2, .odd_bytes_first = true,
                  .codes = CODES_4_BIT, .span = 32);

// A group's three words each get two whole codes in every byte, and in the two bits above a share of two more.
INLINE void q3g_words(vuint *words) {
  ROLLED_FOR (vuint *three = words; three < words + 12; three += 3) {
    vuint codes[8] = {0};
    UNROLLED_FOR (int k = 0; k < 8; k++)
      UNROLLED_FOR (int i = 0; i < 4; i++) {
        int bit = 3 * (4 * k + i);
        vuint code = three[bit / 32] >> bit % 32;
        if (bit % 32 > 29) code |= three[bit / 32 + 1] << (32 - bit % 32) % 32;
        codes[k] |= (code & 7) << 8 * i;
      }
    UNROLLED_FOR (int i = 0; i < 3; i++) three[i] = codes[2 * i] | codes[2 * i + 1] << 3;
    UNROLLED_FOR (int i = 0; i < 2; i++) {
      three[i] |= byte_fields(codes[6 + i], 0, 2, 6);
      three[2] |= byte_fields(codes[6 + i], 2, 1, 6 + i);
    }
  }
}

INLINE void q3g_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 6; k++) w->codes[k] = byte_fields(word(b, 3 * group + k / 2), k % 2 * 3, 3, 0);
  UNROLLED_FOR (int i = 0; i < 2; i++)
    w->codes[6 + i] = byte_fields(word(b, 3 * group + i), 6, 2, 0) | byte_fields(word(b, 3 * group + 2), 6 + i, 1, 2);
  set_scale(w, 0, odd_half(b, 12), 4);
}
ARRANGED_ENCODING(q3g, .name = "Q3G", .block_values = 128, .block_bytes = 50, .scale_bytes = 2, .odd_bytes_first = true,
                  .codes = CODES_4_BIT, .span = 32);
