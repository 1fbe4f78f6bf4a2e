#include "crc32.h"

#if defined(__x86_64__)
#include "cpu.h"
#include <immintrin.h>
#include <stdatomic.h>
#include <string.h>

enum { STREAMS = 4 };

static uint32_t advance_bits(uint32_t state, const uint8_t *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) {
    state ^= bytes[i];
    for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (0xedb88320 & -(state & 1));
  }
  return state;
}

// A stretch of the message, times x^n modulo the polynomial, can be added to the stretch n bits later without changing
// the remainder. That shortens it to the last STREAMS vectors and a tail, which are divided bit by bit. The factors
// are x^(n + 32) and x^(n - 32), reflected.
#define DEFINE_FOLDING(name, features, vector, multiply, factors)                                                      \
  __attribute__((target(features))) static uint32_t name(const uint8_t *bytes, size_t count) {                         \
    vector kept[STREAMS], next;                                                                                        \
    if (count < sizeof kept) return ~advance_bits(~0u, bytes, count);                                                  \
    memcpy(kept, bytes, sizeof kept);                                                                                  \
    kept[0] ^= (vector){0xffffffff};                                                                                   \
    size_t at = sizeof kept;                                                                                           \
    for (; at + sizeof kept <= count; at += sizeof kept) {                                                             \
      _Pragma("GCC unroll 4") for (size_t i = 0; i < STREAMS; i++) {                                                   \
        memcpy(&next, bytes + at + i * sizeof next, sizeof next);                                                      \
        kept[i] = multiply(kept[i], factors, 0x00) ^ multiply(kept[i], factors, 0x11) ^ next;                          \
      }                                                                                                                \
    }                                                                                                                  \
    return ~advance_bits(advance_bits(0, (const uint8_t *)kept, sizeof kept), bytes + at, count - at);                 \
  }

DEFINE_FOLDING(fold_narrow, "pclmul", __m128i, _mm_clmulepi64_si128, _mm_set_epi64x(0x1c6e41596, 0x154442bd4))
DEFINE_FOLDING(fold_wide, "avx512f,vpclmulqdq", __m512i, _mm512_clmulepi64_epi128,
               _mm512_set4_epi64(0x1322d1430, 0x11542778a, 0x1322d1430, 0x11542778a))

bool crc32_of(const uint8_t *bytes, size_t count, uint32_t *crc) {
  // Asking the processor is slow in a virtual machine.
  static atomic_int bits = -1;
  if (bits < 0) bits = cpu_carryless_bits();
  if (bits) *crc = bits == 512 ? fold_wide(bytes, count) : fold_narrow(bytes, count);
  return bits;
}

#else

bool crc32_of(const uint8_t *bytes, size_t count, uint32_t *crc) {
  (void)bytes, (void)count, (void)crc;
  return false;
}

#endif
