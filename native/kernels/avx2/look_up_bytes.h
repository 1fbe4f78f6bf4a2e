// What shared/lookup_*.h need in order to use integer tables as planes of bytes.
#pragma once
#define HAS_BYTE_LOOKUPS

INLINE vint add_pair_products(vint sums, vint a, vint b) {
  return (vint)_mm256_add_epi32((__m256i)sums, _mm256_madd_epi16((__m256i)a, (__m256i)b));
}

// In each plane's table, `stride` bytes apart, each byte becomes table[byte % slots], for 64 or 256 slots. A shuffle
// reaches 16 of them, and the planes share the work on the indices.
#define look_up_planes look_up_planes
INLINE void look_up_planes(const uint8_t *table, size_t stride, int planes, size_t slots, vuint indices, vuint *out) {
  const size_t reach = slots == 64 ? 64 : 128;
  __m256i left = (__m256i)indices & _mm256_set1_epi8((char)(reach - 1));
  vuint lower[2] = {0}, upper[2] = {0};
  UNROLLED_FOR (size_t at = 0; at < reach; at += 16) {
    // Only 0 to 15 keep their top bit clear, and a shuffle gives zero for the others.
    vuint near = (vuint)_mm256_adds_epu8(left, _mm256_set1_epi8(0x70));
    left = _mm256_sub_epi8(left, _mm256_set1_epi8(16));
    UNROLLED_FOR (int p = 0; p < planes; p++) {
      const int8_t *own = (const int8_t *)table + (size_t)p * stride + at;
      vuint low = lower[p] | look_up_nibbles(own, near), high = upper[p];
      if (slots > reach) high |= look_up_nibbles(own + reach, near);
      // Keeps the compiler from regrouping the steps, which needs more registers than there are.
      __asm__("" : "+x"(low), "+x"(left));
      if (slots > reach) __asm__("" : "+x"(high));
      lower[p] = low, upper[p] = high;
    }
  }
  UNROLLED_FOR (int p = 0; p < planes; p++)
    out[p] =
        slots > reach ? (vuint)_mm256_blendv_epi8((__m256i)lower[p], (__m256i)upper[p], (__m256i)indices) : lower[p];
}

INLINE vuint look_up_bytes(const uint8_t *table, size_t slots, vuint indices) {
  vuint bytes;
  look_up_planes(table, 0, 1, slots, indices, &bytes);
  return bytes;
}
