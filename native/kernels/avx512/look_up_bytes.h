// What shared/lookup_*.h need in order to use integer tables as planes of bytes.
#pragma once
#define HAS_BYTE_LOOKUPS

// In assembly because GCC copies the sum to another register around the intrinsic.
INLINE vint add_pair_products(vint sums, vint a, vint b) {
  __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

INLINE __m512i table_part(const uint8_t *table, int part) { return _mm512_loadu_si512(table + 64 * part); }

#if HAS_VBMI
// Each byte becomes table[byte % slots], for 64 or 256 slots.
INLINE vuint look_up_bytes(const uint8_t *table, size_t slots, vuint indices) {
  __m512i i = (__m512i)indices;
  if (slots == 64) return (vuint)_mm512_permutexvar_epi8(i, table_part(table, 0));
  // A masked permute leaves the other bytes' indices in place for the next, which saves a blend.
  __mmask64 upper = _mm512_movepi8_mask(i);
  i = _mm512_mask2_permutex2var_epi8(table_part(table, 2), i, upper, table_part(table, 3));
  return (vuint)_mm512_mask2_permutex2var_epi8(table_part(table, 0), i, _knot_mask64(upper), table_part(table, 1));
}
#else
// The 16-bit word that holds the entry which each word's low byte names, shifted so that the entry is its low byte.
INLINE __m512i look_up_in_words(const uint8_t *table, size_t slots, __m512i indices) {
  __m512i word = _mm512_srli_epi16(indices, 1), found;
  if (slots == 64) found = _mm512_permutexvar_epi16(word, table_part(table, 0));
  else
    found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)),
                                    _mm512_permutex2var_epi16(table_part(table, 0), word, table_part(table, 1)),
                                    _mm512_permutex2var_epi16(table_part(table, 2), word, table_part(table, 3)));
  return _mm512_mask_srli_epi16(found, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), found, 8);
}

INLINE vuint look_up_bytes(const uint8_t *table, size_t slots, vuint indices) {
  __m512i even = look_up_in_words(table, slots, (__m512i)indices);
  __m512i odd = look_up_in_words(table, slots, _mm512_srli_epi16((__m512i)indices, 8));
  return ((vuint)even & 0x00ff00ff) | (vuint)_mm512_slli_epi16(odd, 8);
}
#endif
