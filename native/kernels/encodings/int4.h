// The 4-bit integers of compressed-tensors, by the type of their scale. src/quant/scaled.ts has the layout.
#pragma once

// native/cuda has its own.
#ifndef DECODERS_ONLY
INLINE vuint widen_shorts(const void *from) {
  typedef uint16_t vshort __attribute__((vector_size(2 * LANES)));
  vshort shorts;
  memcpy(&shorts, from, sizeof shorts);
  return __builtin_convertvector(shorts, vuint);
}
#endif

INLINE vfloat odd_bfloat(block b, int words) {
  return (vfloat)(widen_shorts(b.data + words * LINE_BYTES + b.lane * 2) << 16);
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
  set_scale(w, 0, (vfloat)word(b, 0), 8);
  b.data += LINE_BYTES;
  arranged_nibbles(b, group, w);
}
ARRANGED_ENCODING(int4_f32, .name = "INT4_F32", .block_values = 32, .block_bytes = 20, .scale_bytes = 4,
                  .codes = CODES_4_BIT, .span = 32);
