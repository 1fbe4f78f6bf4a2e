// What CUDA C++ and native/cuda/instructions.cuh give a kernel, for the host. The lanes of a warp meet by leaving their
// operands in `exchange` and yielding to one another.
#pragma once
#include "fibres.h"
#include <math.h>
#include <string.h>

#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(...)
// One block runs at a time.
#define __shared__ static
// All modules share one copy.
#define DEVICE_VARIABLE __attribute__((weak, visibility("default")))
#define INLINE inline
#define UNROLLED_FOR for
#define ROLLED_FOR for

struct alignas(8) uint2 {
  uint32_t x, y;
};
struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline uint32_t __float_as_uint(float x) { return __builtin_bit_cast(uint32_t, x); }
inline float __uint_as_float(uint32_t x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline int __float2int_rn(float x) { return x == x ? (int)lrintf(x) : 0; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float half_to_float(uint16_t half) { return (float)__builtin_bit_cast(_Float16, half); }
inline uint16_t float_to_half(float value) { return __builtin_bit_cast(uint16_t, (_Float16)value); }
inline void prefetch(const void *) {}
inline void atomicAdd(uint32_t *to, uint32_t value) { *to += value; }
inline void __syncthreads() { yield_at(BARRIER); }

template <class T> inline T __ldg(const T *from) {
  if ((size_t)from % sizeof(T)) fault("a misaligned load");
  T value;
  memcpy(&value, (const void *)from, sizeof value);
  return value;
}

inline uint32_t __byte_perm(uint32_t a, uint32_t b, uint32_t selector) {
  uint64_t bytes = a | (uint64_t)b << 32;
  uint32_t out = 0;
  for (int i = 0; i < 4; i++) out |= (uint32_t)(bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return out;
}

inline uint32_t permute_bytes(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t out = __byte_perm(a, b, selectors);
  for (int i = 0; i < 4; i++)
    if (selectors >> 4 * i & 8) out = out >> 8 * i & 128 ? out | 255u << 8 * i : out & ~(255u << 8 * i);
  return out;
}

inline int dot_bytes(uint32_t a, uint32_t b, int sum) {
  return sum + (int8_t)a * (int8_t)b + (int8_t)(a >> 8) * (int8_t)(b >> 8) + (int8_t)(a >> 16) * (int8_t)(b >> 16) +
         (int8_t)(a >> 24) * (int8_t)(b >> 24);
}

template <class T> inline T __shfl_xor_sync(uint32_t, T value, uint32_t mask) {
  return __builtin_bit_cast(T, exchange(__builtin_bit_cast(uint32_t, value), 0, 0).words[0][threadIdx.x % 32 ^ mask]);
}

// The fragments are those of the PTX manual's "Matrix Fragments for mma.m8n8k16" and "for mma.m16n8k8".
inline void multiply_bytes(int (&sums)[2], uint32_t a, uint32_t b) {
  const warp_operands &all = exchange(a, b, 0);
  uint32_t row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  const int8_t *left = (const int8_t *)&all.words[0][4 * row], *right = (const int8_t *)&all.words[1][4 * column];
  for (int i = 0; i < 2; i++)
    for (int k = 0; k < 16; k++) sums[i] += left[k] * right[16 * i + k];
}

inline void multiply_halves(float (&sums)[4], uint32_t a, uint32_t below, uint32_t b) {
  const warp_operands &all = exchange(a, below, b);
  uint32_t row = threadIdx.x % 32 / 4, column = threadIdx.x % 4 * 2;
  for (int i = 0; i < 4; i++) {
    const uint16_t *left = (const uint16_t *)&all.words[i / 2][4 * row];
    const uint16_t *right = (const uint16_t *)&all.words[2][4 * (column + i % 2)];
    for (int k = 0; k < 8; k++) sums[i] += half_to_float(left[k]) * half_to_float(right[k]);
  }
}
