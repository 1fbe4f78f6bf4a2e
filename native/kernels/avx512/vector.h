// AVX-512 F, BW, DQ, VL and VNNI. With HAS_VBMI, byte permutes serve as lookup tables.
#pragma once
#include <stdbool.h>

enum { LANES = 16, TILE_TOKENS = 8, FUSED_TOKENS = 8, UNSIGNED_CODES = true, DIRECT_DOT = true };
#define VECTOR_REGISTER "v"
#include "../shared/vector_types.h"
#include "../shared/direct_dot.h"

INLINE vfloat load_bytes(const void *from, size_t bytes) {
  return bytes >= sizeof(vfloat) ? load(from) : (vfloat)_mm512_maskz_loadu_epi8((1ull << bytes) - 1, from);
}

INLINE void store_bytes(void *to, vfloat v, size_t bytes) {
  if (bytes >= sizeof(vfloat)) store(to, v);
  else _mm512_mask_storeu_epi8(to, (1ull << bytes) - 1, (__m512i)v);
}

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vfloat larger_of(vfloat a, vfloat b) { return _mm512_max_ps(a, b); }
INLINE vfloat smaller_of(vfloat a, vfloat b) { return _mm512_min_ps(a, b); }
INLINE float sum_lanes(vfloat v) { return _mm512_reduce_add_ps(v); }
INLINE float largest_lane(vfloat v) { return _mm512_reduce_max_ps(v); }

INLINE void split_halves(vuint word, vfloat out[2]) {
  out[0] = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)word));
  out[1] = _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(word >> 16)));
}

INLINE vfloat load_halves(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE void store_halves(void *to, vfloat v) { _mm256_storeu_si256(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE vuint widen_bytes(const uint8_t *from) {
  return (vuint)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}
INLINE void store_low_bytes(int8_t *to, vint v) { _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)v)); }

INLINE vuint look_up_nibbles(const int8_t table[16], vuint indices) {
  return (vuint)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)), (__m512i)indices);
}

INLINE vuint look_up_words(const uint32_t *table, vint indices) {
  return (vuint)_mm512_i32gather_epi32((__m512i)indices, table, 4);
}

#if HAS_VBMI
// Each byte's low seven bits pick an entry.
INLINE vuint look_up_128(const uint8_t table[128], vuint indices) {
  return (vuint)_mm512_permutex2var_epi8((__m512i)load(table), (__m512i)indices, (__m512i)load(table + 64));
}

// Joins each byte of `low` with its like in `high`: the even bytes as 16-bit numbers, and then the odd ones.
INLINE void zip_bytes(vuint low, vuint high, vuint out[2]) {
  __m512i swap = _mm512_set4_epi32(0x0e0f0c0d, 0x0a0b0809, 0x06070405, 0x02030001);
  out[0] = (vuint)_mm512_mask_shuffle_epi8((__m512i)low, 0xaaaaaaaaaaaaaaaa, (__m512i)high, swap);
  out[1] = (vuint)_mm512_mask_shuffle_epi8((__m512i)high, 0x5555555555555555, (__m512i)low, swap);
}
#endif

// In assembly because GCC copies the sum to another register around the intrinsic, which makes tiles spill.
INLINE vint dot_step(vint sums, vuint codes, vint x, code_range range) {
  (void)range;
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(x));
  return sums;
}

// For activations that serve a single vector of codes, which the instruction can then fetch itself.
#define dot_step_once dot_step_once
INLINE vint dot_step_once(vint sums, vuint codes, const int8_t *x, code_range range) {
  (void)range;
  __asm__("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(codes), "m"(*(const int32_t *)x));
  return sums;
}

// Four perfect shuffles of the 256 numbers swap their row and column bits.
INLINE void transpose(vfloat v[LANES]) {
  const vint low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
  UNROLLED_FOR (int round = 0; round < 4; round++) {
    vfloat next[LANES];
    UNROLLED_FOR (int i = 0; i < 8; i++) {
      next[2 * i] = _mm512_permutex2var_ps(v[i], (__m512i)low, v[i + 8]);
      next[2 * i + 1] = _mm512_permutex2var_ps(v[i], (__m512i)(low + 8), v[i + 8]);
    }
    UNROLLED_FOR (int i = 0; i < LANES; i++) v[i] = next[i];
  }
}

#include "look_up_bytes.h"
