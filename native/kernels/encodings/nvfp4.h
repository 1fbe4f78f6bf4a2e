// 4-bit floats with an e4m3 scale for every 16 columns. src/quant/nvfp4.ts has each layout.
#pragma once

// An e4m3 value is 256 times the float16 that has its bits, and the levels are doubled.
#define NVFP4_UNIT 128.0f

// Makes 0 of each 0x7f among four scales, and exchanges the middle two, so that a group has one in each half.
INLINE vuint arrange_nvfp4_scales(vuint w) {
  vuint nans = ((w & 0x7f7f7f7fu) + 0x01010101u) & (w ^ 0x80808080u) & 0x80808080u;
  return swap_index_bits(w ^ (nans - (nans >> 7)), 3, 4);
}

INLINE void scale_nvfp4(vuint scales, int group, vfloat unit, weight_group *w) {
  vfloat pair[2];
  split_halves((group % 2 ? scales >> 1 : scales << 7) & 0x3f803f80u, pair);
  UNROLLED_FOR (int s = 0; s < 2; s++) set_scale(w, s, pair[s] * unit, 12);
}

// One of ggml's blocks, which begins at word `first`.
INLINE void ggml_nvfp4(block b, int first, int group, vfloat unit, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++)
    w->codes[k] = byte_fields(word(b, first + 1 + 4 * group + k / 4 * 2 + k % 2), k % 4 / 2 * 4, 4, 0);
  look_up_levels(mxfp4_levels, 2, w);
  scale_nvfp4(word(b, first), group, unit, w);
}

INLINE void nvfp4_words(vuint *words) { words[0] = arrange_nvfp4_scales(words[0]); }
INLINE void nvfp4_group(block b, int group, weight_group *w) { ggml_nvfp4(b, 0, group, splat(NVFP4_UNIT), w); }
ARRANGED_ENCODING(nvfp4, .name = "NVFP4", .block_values = 64, .block_bytes = 36, .codes = CODES_5_BIT, .span = 16);

INLINE void nvfp4_scaled_words(vuint *words) {
  nvfp4_words(words + 1);
  nvfp4_words(words + 10);
}

INLINE void nvfp4_scaled_group(block b, int group, weight_group *w) {
  ggml_nvfp4(b, 1 + group / 2 * 9, group % 2, (vfloat)word(b, 0) * NVFP4_UNIT, w);
}
ARRANGED_ENCODING(nvfp4_scaled, .name = "NVFP4_SCALED", .block_values = 128, .block_bytes = 76, .scale_bytes = 4,
                  .codes = CODES_5_BIT, .span = 16);

INLINE void nvfp4_pairs_words(vuint *words) {
  UNROLLED_FOR (int i = 1; i < 3; i++) words[i] = arrange_nvfp4_scales(words[i]);
  arrange_nibbles(words + 3, 16);
}

INLINE void nvfp4_pairs_group(block b, int group, weight_group *w) {
  UNROLLED_FOR (int k = 0; k < 8; k++) w->codes[k] = byte_fields(word(b, 3 + 4 * group + k / 2), k % 2 * 4, 4, 0);
  look_up_levels(mxfp4_levels, 1, w);
  scale_nvfp4(word(b, 1 + group / 2), group, (vfloat)word(b, 0) * NVFP4_UNIT, w);
}
ARRANGED_ENCODING(nvfp4_pairs, .name = "NVFP4_PAIRS", .block_values = 128, .block_bytes = 76, .scale_bytes = 12,
                  .codes = CODES_5_BIT, .span = 16);
