// 64-bit Arm's NEON. HAS_DOTPROD adds a byte dot product, and HAS_I8MM a product of small matrices of bytes.
#pragma once
#include <stdbool.h>

enum { LANES = 4, TILE_TOKENS = 4, FUSED_TOKENS = HAS_I8MM ? 3 : 4, UNSIGNED_CODES = false, DIRECT_DOT = HAS_DOTPROD };
#define HAS_NEON 1
// Makes the compiler finish a sum before it loads what follows. It would otherwise load it all first, and spill.
#define SETTLE(sum) __asm__ volatile("" : "+w"(sum))
#include "../shared/vector_types.h"
#include "../shared/partial.h"

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return vfmaq_f32(c, a, b); }
// Both return NaN when either is NaN.
INLINE vfloat larger_of(vfloat a, vfloat b) { return vmaxq_f32(a, b); }
INLINE vfloat smaller_of(vfloat a, vfloat b) { return vminq_f32(a, b); }
INLINE float sum_lanes(vfloat v) { return vaddvq_f32(v); }
INLINE float largest_lane(vfloat v) { return vmaxvq_f32(v); }

INLINE void split_halves(vuint word, vfloat out[2]) {
  out[0] = vcvt_f32_f16((float16x4_t)vmovn_u32(word));
  out[1] = vcvt_f32_f16((float16x4_t)vshrn_n_u32(word, 16));
}

INLINE vfloat load_halves(const void *from) { return vcvt_f32_f16((float16x4_t)vld1_u8(from)); }
INLINE void store_halves(void *to, vfloat v) { vst1_u8(to, (uint8x8_t)vcvt_f16_f32(v)); }

INLINE vuint widen_bytes(const uint8_t *from) {
  uint8x16_t bytes = (uint8x16_t)splat_bytes((const int8_t *)from);
  return (vuint)vqtbl1q_u8(bytes, (uint8x16_t)(vuint){0xffffff00, 0xffffff01, 0xffffff02, 0xffffff03});
}

INLINE void store_low_bytes(int8_t *to, vint v) {
  uint32_t four = ((vuint)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t){0, 4, 8, 12}))[0];
  memcpy(to, &four, sizeof four);
}

INLINE vuint look_up_nibbles(const int8_t table[16], vuint indices) {
  return (vuint)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)indices);
}

#define HAS_LOAD_WORDS
INLINE vuint load_words(const uint32_t *table, const size_t indices[LANES]) {
  return (vuint){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

INLINE void transpose(vfloat v[LANES]) {
  float64x2_t even[2], odd[2];
  UNROLLED_FOR (int i = 0; i < 2; i++) {
    even[i] = (float64x2_t)vtrn1q_f32(v[2 * i], v[2 * i + 1]);
    odd[i] = (float64x2_t)vtrn2q_f32(v[2 * i], v[2 * i + 1]);
  }
  v[0] = (vfloat)vzip1q_f64(even[0], even[1]);
  v[1] = (vfloat)vzip1q_f64(odd[0], odd[1]);
  v[2] = (vfloat)vzip2q_f64(even[0], even[1]);
  v[3] = (vfloat)vzip2q_f64(odd[0], odd[1]);
}

#include "look_up_bytes.h"
