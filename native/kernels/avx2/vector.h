// AVX2 with FMA and F16C. With HAS_VNNI, AVX-VNNI's byte dot product replaces a sequence of two or three.
#pragma once
#include <stdbool.h>

enum {
  LANES = 8,
  TILE_TOKENS = HAS_VNNI ? 6 : 5,
  FUSED_TOKENS = HAS_VNNI ? 4 : 3,
  UNSIGNED_CODES = HAS_VNNI,
  DIRECT_DOT = HAS_VNNI
};
#define VECTOR_REGISTER "x"
#include "../shared/vector_types.h"
#include "../shared/partial.h"

INLINE vfloat multiply_add(vfloat a, vfloat b, vfloat c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vfloat larger_of(vfloat a, vfloat b) { return _mm256_max_ps(a, b); }
INLINE vfloat smaller_of(vfloat a, vfloat b) { return _mm256_min_ps(a, b); }

INLINE float sum_lanes(vfloat v) {
  __m128 four = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  __m128 two = four + _mm_movehl_ps(four, four);
  return two[0] + two[1];
}

INLINE float largest_lane(vfloat v) {
  __m128 four = _mm_max_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
  __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_max_ss(two, _mm_movehdup_ps(two))[0];
}

INLINE void split_halves(vuint word, vfloat out[2]) {
  __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  __m256i sorted = _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)word, order), 0xd8);
  out[0] = _mm256_cvtph_ps(_mm256_castsi256_si128(sorted));
  out[1] = _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1));
}

INLINE vfloat load_halves(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE void store_halves(void *to, vfloat v) { _mm_storeu_si128(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }
INLINE vuint widen_bytes(const uint8_t *from) {
  return (vuint)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
}

INLINE void store_low_bytes(int8_t *to, vint v) {
  __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
  _mm_storel_epi64((void *)to, _mm_packs_epi16(shorts, shorts));
}

INLINE vuint look_up_nibbles(const int8_t table[16], vuint indices) {
  return (vuint)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table)),
                                    (__m256i)indices);
}

// A gather is slower than these plain loads on AMD's processors, and on those of Intel's that are patched for Downfall.
#define HAS_LOAD_WORDS
INLINE vuint load_words(const uint32_t *table, const size_t indices[LANES]) {
  __m256i v[LANES];
  UNROLLED_FOR (int i = 0; i < LANES; i += 2)
    v[i] = _mm256_blend_epi32(_mm256_set1_epi32((int)table[indices[i]]), _mm256_set1_epi32((int)table[indices[i + 1]]),
                              0xaa);
  return (vuint)_mm256_blend_epi32(_mm256_blend_epi32(v[0], v[2], 0xcc), _mm256_blend_epi32(v[4], v[6], 0xcc), 0xf0);
}

#if HAS_VNNI
#include "../shared/direct_dot.h"

// In assembly because GCC copies the sum to another register around the intrinsic, which makes tiles spill.
INLINE vint dot_step(vint sums, vuint codes, vint x, code_range range) {
  (void)range;
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(x));
  return sums;
}
#else
#define HAS_WORD_TILES

INLINE vint add_pairs(__m256i shorts) { return (vint)_mm256_madd_epi16(shorts, _mm256_set1_epi16(1)); }

// A whole group of 4-bit codes fits in 16-bit sums, which are widened once at the end.
INLINE vint dot_begin(vint carry, code_range range) { return range == CODES_4_BIT ? (vint){0} : carry; }
INLINE vint dot_end(vint carry, vint sums, code_range range) {
  return range == CODES_4_BIT ? carry + add_pairs((__m256i)sums) : sums;
}

// Each 16-bit result is the sum of two products.
INLINE __m256i multiply_bytes(vuint codes, vint x, code_range range) {
  __m256i w = (__m256i)codes;
  return range == CODES_SIGNED ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8((__m256i)x, w))
                               : _mm256_maddubs_epi16(w, (__m256i)x);
}

INLINE vint dot_step(vint sums, vuint codes, vint x, code_range range) {
  __m256i pairs = multiply_bytes(codes, x, range);
  sums = range == CODES_4_BIT ? (vint)_mm256_add_epi16((__m256i)sums, pairs) : sums + add_pairs(pairs);
  // Keeps the compiler from regrouping the additions, which needs more registers than there are.
  __asm__("" : "+x"(sums));
  return sums;
}
#endif

INLINE void transpose(vfloat v[LANES]) {
  vfloat pairs[LANES], fours[LANES];
  UNROLLED_FOR (int i = 0; i < LANES; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(v[i], v[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(v[i], v[i + 1]);
  }
  UNROLLED_FOR (int i = 0; i < LANES; i += 2) {
    int from = i / 4 * 4 + i / 2 % 2;
    fours[i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    fours[i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
  }
  UNROLLED_FOR (int i = 0; i < 4; i++) {
    v[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
    v[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
  }
}

#include "look_up_bytes.h"
