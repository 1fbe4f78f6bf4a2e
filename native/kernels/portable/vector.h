// Plain C with the compiler's generic vectors, which become SSE2, NEON or scalar code.
#pragma once
#include <stdbool.h>

enum { LANES = 4, TILE_TOKENS = 4, FUSED_TOKENS = 4, UNSIGNED_CODES = false, DIRECT_DOT = true };
#define VECTOR_REGISTER "m"
// These decoders are long, and unrolling them would double the time that the whole addon takes to compile.
#define UNROLLS_GROUPS 0
#include "../shared/vector_types.h"
#include "../shared/partial.h"
#include "../shared/direct_dot.h"

typedef int16_t vshort __attribute__((vector_size(16)));
typedef uint16_t vushort __attribute__((vector_size(16)));

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return a * b + c; }
// Both return `b` when either is NaN, as x86 does.
INLINE vfloat larger_of(vfloat a, vfloat b) { return choose(a > b, a, b); }
INLINE vfloat smaller_of(vfloat a, vfloat b) { return choose(a < b, a, b); }
INLINE float sum_lanes(vfloat v) { return (v[0] + v[2]) + (v[1] + v[3]); }

INLINE float largest_lane(vfloat v) {
  v = larger_of(v, (vfloat){v[2], v[3], v[0], v[1]});
  return v[0] > v[1] ? v[0] : v[1];
}

INLINE vfloat low_half_to_float(vuint word) {
  vint magnitude = (vint)word & 0x7fff;
  vint normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7c00) & (112 << 23));
  vfloat value = choose(magnitude < 0x400, to_float(magnitude) * 0x1p-24f, (vfloat)normal);
  return (vfloat)((vuint)value | (word & 0x8000) << 16);
}

INLINE void split_halves(vuint word, vfloat out[2]) {
  out[0] = low_half_to_float(word);
  out[1] = low_half_to_float(word >> 16);
}

INLINE vfloat load_halves(const void *from) {
  uint16_t h[LANES];
  memcpy(h, from, sizeof h);
  return low_half_to_float((vuint){h[0], h[1], h[2], h[3]});
}

// Takes values within the range of float16, or NaN.
INLINE void store_halves(void *to, vfloat v) {
  vint magnitude = (vint)v & 0x7fffffff;
  vint normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Adding a half leaves the subnormal's bits, rounded, at the bottom of the sum.
  vint subnormal = (vint)((vfloat)magnitude + 0.5f) & 0x7ff;
  vint tiny = magnitude < 113 << 23, nan = magnitude > 0x7f800000;
  vint bits = (tiny & subnormal) | (~tiny & normal & 0x7fff) | (nan & 0x7e00) | ((vint)v >> 16 & 0x8000);
  uint16_t h[LANES] = {(uint16_t)bits[0], (uint16_t)bits[1], (uint16_t)bits[2], (uint16_t)bits[3]};
  memcpy(to, h, sizeof h);
}

INLINE vuint widen_bytes(const uint8_t *from) { return (vuint){from[0], from[1], from[2], from[3]}; }

INLINE void store_low_bytes(int8_t *to, vint v) {
  for (int i = 0; i < LANES; i++) to[i] = (int8_t)v[i];
}

INLINE vuint look_up_nibbles(const int8_t table[16], vuint indices) {
  const uint8_t *t = (const uint8_t *)table;
  vuint out;
  for (int i = 0; i < LANES; i++) {
    uint32_t n = indices[i];
    out[i] = t[n & 15] | t[n >> 8 & 15] << 8 | t[n >> 16 & 15] << 16 | (uint32_t)t[n >> 24] << 24;
  }
  return out;
}

#define HAS_LOAD_WORDS
INLINE vuint load_words(const uint32_t *table, const size_t indices[LANES]) {
  return (vuint){table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

// Activations stop at ±127, so two products fit in 16 bits.
INLINE vint dot_step(vint sums, vuint codes, vint x, code_range range) {
  (void)range;
  vshort even = ((vshort)((vushort)codes << 8) >> 8) * ((vshort)((vushort)x << 8) >> 8);
  vint pairs = (vint)(even + ((vshort)codes >> 8) * ((vshort)x >> 8));
  return sums + ((vint)((vuint)pairs << 16) >> 16) + (pairs >> 16);
}

INLINE void transpose(vfloat v[LANES]) {
  vfloat a = v[0], b = v[1], c = v[2], d = v[3];
  UNROLLED_FOR (int i = 0; i < LANES; i++) v[i] = (vfloat){a[i], b[i], c[i], d[i]};
}
