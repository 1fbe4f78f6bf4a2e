// Plain floating-point weights.
#pragma once

INLINE void f32_word(vuint w, vfloat *out) { out[0] = (vfloat)w; }
FLOAT_ENCODING(f32, "F32", 4);

INLINE void f16_word(vuint w, vfloat *out) { split_halves(w, out); }
FLOAT_ENCODING(f16, "F16", 2);

INLINE void bf16_word(vuint w, vfloat *out) {
  out[0] = (vfloat)(w << 16);
  out[1] = (vfloat)(w & 0xffff0000u);
}
FLOAT_ENCODING(bf16, "BF16", 2);
