// The 4-bit integers of compressed-tensors, by the type of their scale. src/quant/scaled.ts has the layout.
#pragma once

INLINE vfloat odd_bfloat(block b, int words) {
  typedef uint16_t vshort __attribute__((vector_size(2 * LANES)));
  vshort bits;
  memcpy(&bits, b.data + words * LINE_BYTES + b.lane * 2, sizeof bits);
  return (vfloat)(__builtin_convertvector(bits, vuint) << 16);
}

INLINE void int4_bf16_words(vuint *words) { arrange_nibbles(words, 4); }
INLINE void int4_bf16_group(block b, int group, weight_group *w) {
  arranged_nibbles(b, group, w);
  set_scale(w, 0, odd_bfloat(b, 4), 8);
}
ARRANGED_ENCODING(int4_bf16, .name = "INT4_BF16", .block_values = 32, .block_bytes = 18, .scale_bytes = 2,
                  .odd_bytes_first = true, .codes = CODES_4_BIT, .span = 32);

INLINE void int4_f16_words(vuint *words) { arrange_nibbles(words, 4); }
INLINE void int4_f16_group(block b, int group, weight_group *w) {
  arranged_nibbles(b, group, w);
  set_scale(w, 0, odd_half(b, 4), 8);
}
ARRANGED_ENCODING(int4_f16, .name = "INT4_F16", .block_values = 32, .block_bytes = 18, .scale_bytes = 2,
                  .odd_bytes_first = true, .codes = CODES_4_BIT, .span = 32);

INLINE void int4_f32_words(vuint *words) { arrange_nibbles(words + 1, 4); }
INLINE void int4_f32_group(block b, int group, weight_group *w) {
  arranged_nibbles((block){b.data + LINE_BYTES, b.lane, b.points}, group, w);
  set_scale(w, 0, (vfloat)word(b, 0), 8);
}
ARRANGED_ENCODING(int4_f32, .name = "INT4_F32", .block_values = 32, .block_bytes = 20, .scale_bytes = 4,
                  .codes = CODES_4_BIT, .span = 32);
